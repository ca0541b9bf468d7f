// All that the extension asks of the runtime.
import { createParser } from "eventsource-parser";
import { answerTo, clientFor, unreachable, Unreachable, type Login } from "./http";
import type { Decision, Event, LineComment, Run, RunRequest, Side, WayOn } from "./records";

const ANSWER_MS = 60_000;
// The runtime sends a comment every 15 seconds, so a longer silence is a dead connection.
const SILENCE_MS = 35_000;

const WAYS_ON = {
  resume: "/v1/runs/{run_id}/resume",
  resume_at_reset: "/v1/runs/{run_id}/resume",
  resume_on_other: "/v1/runs/{run_id}/resume",
  override: "/v1/runs/{run_id}/override",
  reopen: "/v1/runs/{run_id}/reopen",
  land_in_scope: "/v1/runs/{run_id}/land-in-scope",
  request_paths: "/v1/runs/{run_id}/request-paths",
  repair: "/v1/runs/{run_id}/repair",
  reassign: "/v1/runs/{run_id}/reassign",
  post_review: "/v1/runs/{run_id}/post-review",
  review_again: "/v1/runs/{run_id}/review-again",
} as const satisfies Record<WayOn, string>;

const inTime = () => ({ signal: AbortSignal.timeout(ANSWER_MS) });
const at = <Path>(path: Path) => ({ ...inTime(), params: { path } });

export class Runtime {
  private readonly api;

  constructor(readonly login: Login) {
    this.api = clientFor(login);
  }

  /** Passes events on until the stream ends. `heard` is called at its start and each sign of life. */
  async listen(stop: AbortSignal, heard: () => void, onEvent: (event: Event) => void) {
    const silence = new AbortController();
    const timer = setTimeout(() => silence.abort(new Error("ETIMEDOUT")), SILENCE_MS);
    const parser = createParser({ onEvent: ({ data }) => onEvent(JSON.parse(data) as Event) });
    try {
      const signal = AbortSignal.any([stop, silence.signal]);
      const body = await answerTo(this.api.GET("/v1/events", { parseAs: "stream", signal }));
      if (!body) throw new Unreachable("no stream");
      const read = async () => {
        // Node's fetch stops heeding the signal once its Request has been garbage-collected.
        for await (const text of body.pipeThrough(new TextDecoderStream(), { signal })) {
          timer.refresh();
          heard();
          parser.feed(text);
        }
      };
      await read().catch(unreachable);
    } finally {
      clearTimeout(timer);
    }
  }

  inbox() {
    return answerTo(this.api.GET("/v1/inbox", inTime()));
  }

  async projects() {
    const params = { query: { limit: 200 } };
    return (await answerTo(this.api.GET("/v1/projects", { ...inTime(), params }))).items;
  }

  async recentConversations() {
    const params = { query: { recent: true, limit: 200 } };
    return (await answerTo(this.api.GET("/v1/conversations", { ...inTime(), params }))).items;
  }

  history(conversation_id: string, cursor?: string) {
    const params = { path: { conversation_id }, query: { limit: 20, cursor } };
    const path = "/v1/conversations/{conversation_id}/history";
    return answerTo(this.api.GET(path, { ...inTime(), params }));
  }

  warmUp(conversation_id: string) {
    const path = "/v1/conversations/{conversation_id}/warm-up";
    return answerTo(this.api.POST(path, at({ conversation_id })));
  }

  handOff(conversation_id: string) {
    const path = "/v1/conversations/{conversation_id}/handoff";
    return answerTo(this.api.POST(path, at({ conversation_id })));
  }

  upload(name: string, content: Uint8Array) {
    return answerTo(
      this.api.POST("/v1/attachments", {
        ...inTime(),
        params: { query: { name } },
        headers: { "Content-Type": "application/octet-stream" },
        body: "",
        bodySerializer: () => content,
      }),
    );
  }

  /** No run starts for a reply in an investigation, which is kept as evidence. */
  start(body: RunRequest, key: string): Promise<Run | undefined> {
    const params = { header: { "idempotency-key": key } };
    return answerTo(this.api.POST("/v1/runs", { ...inTime(), params, body }));
  }

  steer(run_id: string, text: string) {
    return answerTo(
      this.api.POST("/v1/runs/{run_id}/steer", { ...at({ run_id }), body: { text } }),
    );
  }

  stop(run_id: string) {
    return answerTo(this.api.POST("/v1/runs/{run_id}/cancel", at({ run_id })));
  }

  goOn(run: Run, way: WayOn) {
    const [path, options] = [WAYS_ON[way], at({ run_id: run.id })];
    if (path !== WAYS_ON.resume) return answerTo(this.api.POST(path, options));
    const engine = way === "resume_on_other" ? run.result?.usage_limit?.other_engine : null;
    const body = { at_reset: way === "resume_at_reset", engine };
    return answerTo(this.api.POST(path, { ...options, body }));
  }

  takeOffer(offer_id: string, how: "accept" | "join") {
    return answerTo(this.api.POST(`/v1/offers/{offer_id}/${how}`, at({ offer_id })));
  }

  waive(suspect_id: string, reason: string) {
    const options = { ...at({ suspect_id }), body: { reason } };
    return answerTo(this.api.POST("/v1/suspects/{suspect_id}/waive", options));
  }

  answer(question_id: string, answers: string[]) {
    const options = { ...at({ question_id }), body: { answers } };
    return answerTo(this.api.POST("/v1/questions/{question_id}/answer", options));
  }

  card(approval_id: string) {
    return answerTo(this.api.GET("/v1/approvals/{approval_id}/card", at({ approval_id })));
  }

  decide(approval_id: string, decision: Decision, reason?: string) {
    const options = { ...at({ approval_id }), body: { decision, reason } };
    return answerTo(this.api.POST("/v1/approvals/{approval_id}/decision", options));
  }

  requestChanges(approval_id: string, text: string, comments: LineComment[]) {
    // An empty context still tells the agent who is speaking.
    const options = { ...at({ approval_id }), body: { text, comments, context: {} } };
    return answerTo(this.api.POST("/v1/approvals/{approval_id}/request-changes", options));
  }

  cardFile(approval_id: string, path: string, side: Side) {
    const params = { path: { approval_id, path }, query: { side } };
    const options = { ...inTime(), params, parseAs: "arrayBuffer" } as const;
    return bytes(answerTo(this.api.GET("/v1/approvals/{approval_id}/files/{path}", options)));
  }

  artifact(run_id: string, path: string) {
    const options = { ...at({ run_id, path }), parseAs: "arrayBuffer" } as const;
    return bytes(answerTo(this.api.GET("/v1/runs/{run_id}/artifacts/{path}", options)));
  }

  async pageOf(run_id: string) {
    const link = await answerTo(this.api.GET("/v1/runs/{run_id}/link", at({ run_id })));
    // Without a public address the link is for the runtime's own machine, which this may not be.
    return link.public ? link.url : this.login.address + new URL(link.url).pathname;
  }
}

/** An empty file comes with no data at all. */
async function bytes(answer: Promise<ArrayBuffer | undefined>): Promise<Uint8Array> {
  return new Uint8Array((await answer) ?? new ArrayBuffer(0));
}
