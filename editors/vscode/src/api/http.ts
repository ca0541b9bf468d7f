// Requests to the runtime, and the two ways in which they fail.
import createClient, { type Client } from "openapi-fetch";
import type { Problem } from "./records";
import type { paths } from "./schema";

export interface Login {
  address: string;
  token: string;
}

/** The runtime said no, and why. */
export class Refusal extends Error {
  constructor(readonly problem: Problem) {
    super(problem.detail);
  }
}

/** No answer came from the runtime, so a request may or may not have taken effect. */
export class Unreachable extends Error {}

export function clientFor(login: Login): Client<paths> {
  return createClient<paths>({
    baseUrl: login.address,
    headers: { Authorization: `Bearer ${login.token}` },
    // A redirect would turn a POST into a GET, and report a decision that was never made.
    redirect: "manual",
  });
}

/** The answer's data. Throws a `Refusal`, or `Unreachable`. */
export async function answerTo<T>(
  request: Promise<{ data?: T; error?: unknown; response: Response }>,
): Promise<T> {
  const { data, error, response } = await request.catch(unreachable);
  if (response.ok) return data as T;
  const isOurs = response.headers.get("content-type")?.startsWith("application/problem+json");
  throw isOurs ? new Refusal(error as Problem) : new Unreachable(`HTTP ${response.status}`);
}

export function unreachable(error: unknown): never {
  // Node's own message is "fetch failed", and the reason is its cause.
  const reason = (error instanceof Error && error.cause) || error;
  const { code, message } = reason as { code?: unknown; message: string };
  throw new Unreachable(typeof code === "string" ? code : message);
}
