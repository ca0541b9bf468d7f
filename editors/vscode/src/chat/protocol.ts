// What the extension and its panel say to each other. The panel gets no token and no network.
import type {
  Card,
  Choice,
  Conversation,
  Exchange,
  LineComment,
  Project,
  WayOn,
} from "../api/records";
import type { Language } from "../strings";

export type Link =
  | { state: "signed_out" | "refused" | "connecting" | "live" }
  | { state: "offline"; since?: string; cause?: string };

export interface Thread {
  /** The thread's own conversation, and then its children. */
  conversations: Conversation[];
  /** Oldest first. */
  exchanges: Exchange[];
  hasEarlier: boolean;
}

export interface State {
  language: Language;
  link: Link;
  projects?: Project[];
  /** Something is open, but has not been read yet. */
  loading: boolean;
  thread?: Thread;
  /** A card that is shown without a conversation, such as another bot's request. */
  card?: Card;
  /** The names of the selections and files that go with the next request. */
  pieces: string[];
  /** By the id of their card. */
  comments: Record<string, LineComment[]>;
}

export type Mode = "auto" | "code" | "plan" | "ask";

export interface Draft {
  text: string;
  /** The conversation that the selectors are set for. */
  conversationId?: string;
  project: string;
  worker: string;
  mode: Mode;
  /** Left out, the conversation keeps its own. */
  choice?: Choice;
}

export type Intent =
  | { type: "ready" | "signIn" | "newConversation" | "openConversation" | "earlier" }
  | { type: "addSelection" | "addFile" }
  | { type: "removePiece"; index: number }
  | { type: "send"; draft: Draft }
  | { type: "warmUp" | "handOff"; conversationId: string }
  | { type: "steer"; runId: string; text: string }
  | { type: "stop" | "openPage" | "checkOut"; runId: string }
  | { type: "goOn"; runId: string; way: WayOn }
  | { type: "openArtifact" | "saveArtifact"; runId: string; path: string }
  | { type: "accept" | "join"; offerId: string }
  | { type: "waive"; suspectId: string }
  | { type: "answer"; questionId: string; answers: string[] }
  | { type: "approve" | "deny" | "requestChanges" | "dropComments"; cardId: string }
  | { type: "openChange"; cardId: string; path?: string; line?: number; sinceLast?: boolean };

export type FromPanel =
  { type: "intent"; id: number; intent: Intent } | { type: "draft"; draft: Draft };

export type ToPanel =
  | { type: "state"; state: State }
  | { type: "draft"; draft: Draft }
  | { type: "done"; id: number; problem?: string }
  | { type: "problem"; problem: string }
  /** Brings a card or a question into view, or without an id the message box. */
  | { type: "focus"; id?: string };
