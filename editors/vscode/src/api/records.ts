// The API's records by their short names. schema.ts is generated from the OpenAPI document.
import type { components } from "./schema";

type Schemas = components["schemas"];

export type Artifact = Schemas["Artifact"];
export type Change = Schemas["Change"];
export type Check = Schemas["RunsCheck"];
export type Choice = Schemas["NewChoice"];
export type ContextMessage = Schemas["ContextMessage"];
export type Conversation = Schemas["WithSessions"];
export type Event = Schemas["Event"];
export type Exchange = Schemas["Exchange"];
export type Finding = Schemas["Finding"];
export type Inbox = Schemas["Inbox"];
export type LandDetails = Schemas["LandDetails"];
export type LineComment = Schemas["LineComment"];
export type Problem = Schemas["Problem"];
export type Project = Schemas["ProjectView"];
export type Question = Schemas["Question"];
export type Result = Schemas["Result"];
export type Run = Schemas["Run"];
export type RunRequest = Schemas["RunRequest"];
export type Sentence = Schemas["Sentence"];
export type Session = Schemas["Session"];

export type Card = Schemas["Card"];
export type Decision = Schemas["Ballot"]["decision"];
export type Side = NonNullable<LineComment["side"]>;
export type WayOn = Schemas["NextSteps"]["actions"][number];

interface DetailsByKind {
  land: LandDetails;
  plan: Schemas["PlanDetails"];
  scope: Schemas["ScopeDetails"];
  command: Schemas["CommandDetails"];
  host: Schemas["HostDetails"];
  external: Schemas["ExternalDetails"];
}

export type Subject = { [K in Card["kind"]]: { kind: K; details: DetailsByKind[K] } }[Card["kind"]];

/** The document cannot say that a card's `kind` picks the type of its `details`. */
export function subjectOf(card: Card): Subject {
  return card as unknown as Subject;
}
