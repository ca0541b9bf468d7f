// What the panel shows: the open conversation or card, kept up to date.
import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import { Refusal } from "../api/http";
import type { Card, Event, Project, Run, RunRequest, Sentence } from "../api/records";
import type { Connection } from "../connection";
import { oneLine } from "../describe";
import { explain, inert, language, Mistake, t } from "../messages";
import { Reader } from "../reader";
import type { Comments } from "../review/comments";
import { Pieces } from "./pieces";
import type { Draft, State, Thread } from "./protocol";
import type { ChatView } from "./view";

const OPENED = "opened";

/** It is stored, so that a window opens where it was. */
interface Opened {
  conversationId?: string;
  cardId?: string;
}

export class Chat {
  readonly pieces = new Pieces();
  private opened: Opened;
  private projects?: Project[];
  private thread?: Thread;
  private earlier?: string;
  private card?: Card;
  private unanswered?: { request: string; key: string };
  private readonly projectReader = new Reader(
    () => this.readProjects(),
    () => this.draw(),
  );
  private readonly reader = new Reader(
    () => this.readOpened(),
    () => this.draw(),
  );

  constructor(
    private readonly connection: Connection,
    private readonly view: ChatView,
    private readonly comments: Comments,
    private readonly stored: vscode.Memento,
  ) {
    this.opened = stored.get<Opened>(OPENED, {});
    connection.onNews((event) => this.hear(event));
    connection.onLinkChanged(() => this.draw());
    connection.onLoginChanged(() => {
      this.projects = undefined;
      void this.open({});
    });
    comments.onChanged(() => void this.reread());
  }

  draw() {
    this.view.post({ type: "state", state: this.state });
  }

  /** Whether someone is looking at this conversation, and so needs no notification. */
  isInSight(conversationId: string | null): boolean {
    return this.view.isVisible && vscode.window.state.focused && this.includes(conversationId);
  }

  /** One of the open conversation's. */
  run(runId: string): Run {
    const found = this.thread?.exchanges.find(({ run }) => run.id === runId);
    if (!found) throw new Mistake(t("error.not_open"));
    return found.run;
  }

  reread(): Promise<void> {
    return this.reader.again();
  }

  async open(opened: Opened) {
    this.opened = opened;
    this.thread = this.card = this.earlier = undefined;
    this.draw();
    await Promise.all([this.stored.update(OPENED, opened), this.reread()]);
  }

  /** Opens a card or a question where it was asked. */
  async show(id: string, conversationId: string | null) {
    if (this.includes(conversationId)) await this.reread();
    else await this.open(conversationId ? { conversationId } : { cardId: id });
    const isThere = () =>
      this.thread?.exchanges.some((each) =>
        [...each.cards, ...each.questions].some((asked) => asked.id === id),
      );
    while (this.earlier && !isThere()) await this.readEarlier();
    await this.view.reveal(id);
  }

  async pickConversation() {
    const listed = this.connection.runtime.recentConversations().then((conversations) =>
      conversations.map((each) => ({
        id: each.id,
        label: inert(oneLine(each.place?.title || each.title) || t("run.untitled")),
        description: [each.project, each.worker, each.place && "Discord"]
          .filter(Boolean)
          .join(" · "),
        detail: inert(`${each.created_by.name} · ${t.time(each.active_at)}`),
      })),
    );
    const options = { placeHolder: t("chat.pick"), matchOnDescription: true, matchOnDetail: true };
    const picked = await vscode.window.showQuickPick(listed, options);
    if (!picked) return;
    await this.open({ conversationId: picked.id });
    await this.view.reveal();
  }

  async send(draft: Draft) {
    const [{ runtime }, opened] = [this.connection, this.opened];
    const asked = requestFor(draft, this.thread);
    const run = await this.pieces.sendWith(runtime, (messages) => {
      const body = { ...asked, context: { messages } };
      // If the answer was lost, the same key has the runtime return the run that it made.
      const request = JSON.stringify(body);
      if (this.unanswered?.request !== request) this.unanswered = { request, key: randomUUID() };
      return runtime.start(body, this.unanswered.key);
    });
    this.unanswered = undefined;
    if (!run) void vscode.window.showInformationMessage(t("chat.kept_as_evidence"));
    else if (opened === this.opened && !opened.conversationId) {
      await this.open({ conversationId: run.conversation_id });
    }
  }

  async readEarlier() {
    const { opened, earlier } = this;
    if (!opened.conversationId || !earlier) return;
    const page = await this.connection.runtime.history(opened.conversationId, earlier);
    if (opened !== this.opened || earlier !== this.earlier || !this.thread) return;
    this.earlier = page.next_cursor ?? undefined;
    const exchanges = [...page.items.reverse(), ...this.thread.exchanges];
    this.thread = { ...this.thread, exchanges, hasEarlier: Boolean(this.earlier) };
    this.draw();
  }

  private get state(): State {
    const failure = this.reader.failure ?? this.projectReader.failure;
    const { link } = this.connection;
    const isStale = failure && link.state === "live";
    return {
      language: language(),
      link: isStale
        ? { state: "offline", since: failure.since, cause: explain(failure.error) }
        : link,
      projects: this.projects,
      loading:
        Boolean(this.opened.conversationId ?? this.opened.cardId) && !(this.thread ?? this.card),
      thread: this.thread,
      card: this.card,
      pieces: this.pieces.names,
      comments: this.comments.all,
    };
  }

  private includes(conversationId: string | null): boolean {
    const known = this.thread?.conversations.map((each) => each.id) ?? [];
    return [this.opened.conversationId, ...known].includes(conversationId ?? "");
  }

  private hear(event?: Event) {
    if (!event) void this.projectReader.again();
    const isOurs = this.includes(event?.conversation_id ?? null);
    // A new conversation may be a child of the open one.
    const mayMatter = event?.type === "conversation.created" || event?.type.startsWith("approval.");
    if (!event || isOurs || mayMatter) void this.reread();
    if (isOurs && event?.data.code === "handoff_failed") {
      const { cause, sentences } = event.data as {
        cause: string;
        sentences?: { cause?: Sentence };
      };
      const problem = t("session.failed", { cause: t.said(sentences?.cause, cause) });
      this.view.post({ type: "problem", problem });
    }
  }

  private async readProjects() {
    if (this.connection.link.state !== "live") return;
    const { runtime } = this.connection;
    const projects = await runtime.projects();
    if (runtime === this.connection.runtime) this.projects = projects;
  }

  private async readOpened() {
    if (this.connection.link.state !== "live") return;
    const { opened } = this;
    try {
      if (opened.conversationId) await this.readThread(opened, opened.conversationId);
      if (opened.cardId) {
        const card = await this.connection.runtime.card(opened.cardId);
        if (opened === this.opened) this.card = card;
      }
    } catch (error) {
      if (opened !== this.opened) return;
      if (!(error instanceof Refusal && error.problem.status === 404)) throw error;
      void this.open({});
      this.view.post({ type: "problem", problem: explain(error) });
    }
  }

  /** Reads the newest runs. Earlier ones that were shown stay, unless that would leave a gap. */
  private async readThread(opened: Opened, conversationId: string) {
    const page = await this.connection.runtime.history(conversationId);
    if (opened !== this.opened) return;
    const [newest, shown] = [page.items.reverse(), this.thread?.exchanges ?? []];
    const joint = shown.findIndex(({ run }) => run.id === newest[0]?.run.id);
    if (joint < 0) this.earlier = page.next_cursor ?? undefined;
    this.thread = {
      conversations: page.conversations,
      exchanges: [...shown.slice(0, Math.max(joint, 0)), ...newest],
      hasEarlier: Boolean(this.earlier),
    };
    for (const { cards } of newest) await this.comments.carryOver(cards);
  }
}

function requestFor({ text, project, worker, mode, choice }: Draft, thread?: Thread): RunRequest {
  const own = thread?.conversations[0];
  // A plain reply names no worker, and so goes wherever a reply in Discord would.
  const isReply = mode === "auto" && worker === own?.worker;
  return {
    ...(own ? { conversation_id: own.id } : { project }),
    prompt: text,
    kind: ({ auto: null, code: "code", plan: "code", ask: "chat" } as const)[mode],
    plan: mode === "plan" || null,
    worker: isReply ? null : worker || null,
    choice,
  };
}
