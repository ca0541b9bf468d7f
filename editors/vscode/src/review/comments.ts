// What stands at a change's lines: the reviewer's findings, and my comments until they are sent.
import * as vscode from "vscode";
import { subjectOf, type Card, type Finding, type LineComment } from "../api/records";
import type { Connection } from "../connection";
import { t } from "../messages";
import { CARD_SCHEME, cardFile, cardUri } from "./files";

const UNSENT = "comments";

export interface Draft extends vscode.Comment {
  cardId: string;
  line: LineComment;
  thread: vscode.CommentThread;
}

export class Comments implements vscode.Disposable {
  private readonly controller = vscode.comments.createCommentController("simdeong", t("name"));
  private drafts: Draft[] = [];
  /** The ids of the cards whose findings are shown, or being fetched. */
  private readonly withFindings = new Set<string>();
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onChanged = this.changed.event;
  private readonly watching = vscode.workspace.onDidOpenTextDocument(() => this.showFindings());

  constructor(
    private readonly connection: Connection,
    private readonly stored: vscode.Memento,
  ) {
    this.controller.options = { prompt: t("comment.prompt"), placeHolder: t("comment.prompt") };
    this.controller.commentingRangeProvider = {
      provideCommentingRanges: ({ uri, lineCount }) =>
        uri.scheme === CARD_SCHEME && cardFile(uri).side ? [lines(1, lineCount)] : [],
    };
    const unsent = stored.get<Record<string, LineComment[]>>(UNSENT, {});
    for (const [cardId, comments] of Object.entries(unsent)) {
      for (const comment of comments) {
        const uri = cardUri({ cardId, path: comment.path, side: comment.side });
        const range = lines(comment.line, comment.end_line ?? comment.line);
        this.attach(cardId, comment, this.newThread(uri, range, []));
      }
    }
    connection.onNews((event) => {
      if (!event) this.showFindings();
    });
  }

  /** The unsent comments, by the id of their card. */
  get all(): Record<string, LineComment[]> {
    const found: Record<string, LineComment[]> = {};
    for (const { cardId, line } of this.drafts) (found[cardId] ??= []).push(line);
    return found;
  }

  async add({ thread, text }: vscode.CommentReply) {
    const { cardId, path, side } = cardFile(thread.uri);
    if (!text.trim() || !thread.range) return;
    // A finding may name a line past the end, for which the runtime would refuse the whole request.
    const { start, end } = (await vscode.workspace.openTextDocument(thread.uri)).validateRange(
      thread.range,
    );
    const [line, end_line] = [start.line + 1, end.line + 1];
    // The agent has not read the finding that "do this" would point at.
    const finding = thread.comments.find((each) => each.contextValue === "finding")?.body;
    const about = typeof finding === "string" ? `\n${t("comment.about", { finding })}` : "";
    this.attach(cardId, { path, side, line, end_line, text: text + about }, thread);
    await this.save();
  }

  async remove(...gone: Draft[]) {
    for (const draft of gone) {
      draft.thread.comments = draft.thread.comments.filter((each) => each !== draft);
      if (!draft.thread.comments.length) draft.thread.dispose();
    }
    this.drafts = this.drafts.filter((each) => !gone.includes(each));
    await this.save();
  }

  /** A card whose message is edited gives way to one with the same files, which gets its comments. */
  async carryOver(cardsOfRun: Card[]) {
    const cards = cardsOfRun.filter((card) => card.kind === "land");
    const open = cards.pop();
    const subject = open?.state === "pending" && subjectOf(open);
    if (!subject || subject.kind !== "land") return;
    const reworded = cards.slice(
      cards.findLastIndex((card) => card.void_reason?.code !== "edited") + 1,
    );
    const moved = this.drafts.filter(
      ({ cardId, line }) =>
        reworded.some((card) => card.id === cardId) &&
        line.side !== "previous" &&
        subject.details.files.some((file) => file.path === line.path),
    );
    for (const draft of moved) draft.cardId = open.id;
    if (moved.length) await this.save();
  }

  /** Removes a card's comments, or only these of them. */
  drop(cardId: string, only = this.all[cardId] ?? []) {
    return this.remove(...this.drafts.filter((each) => only.includes(each.line)));
  }

  dispose() {
    this.controller.dispose();
    this.watching.dispose();
  }

  private attach(cardId: string, line: LineComment, thread: vscode.CommentThread) {
    const shown = plainComment(t("comment.you"), t("comment.unsent"), line.text);
    const draft = { ...shown, contextValue: "draft", cardId, line, thread };
    thread.comments = [...thread.comments, draft];
    thread.label ??= t("comment.thread");
    this.drafts.push(draft);
  }

  private async save() {
    await this.stored.update(UNSENT, this.all);
    this.changed.fire();
  }

  private newThread(uri: vscode.Uri, range: vscode.Range, comments: vscode.Comment[]) {
    const thread = this.controller.createCommentThread(uri, range, comments);
    thread.collapsibleState = vscode.CommentThreadCollapsibleState.Expanded;
    return thread;
  }

  /** For each open file's card, so also for the editors that a restarted window brings back. */
  private showFindings() {
    for (const { uri } of vscode.workspace.textDocuments) {
      const { cardId } = cardFile(uri);
      if (uri.scheme !== CARD_SCHEME || this.withFindings.has(cardId)) continue;
      this.withFindings.add(cardId);
      // After a failure, the next connection tries again.
      this.fetchFindings(cardId).catch(() => this.withFindings.delete(cardId));
    }
  }

  private async fetchFindings(cardId: string) {
    const { kind, details } = subjectOf(await this.connection.runtime.card(cardId));
    if (kind !== "land") return;
    for (const finding of details.findings) {
      const file = details.files.find((each) => each.path === finding.file);
      if (!file) continue;
      const side = file.status === "deleted" ? "before" : "after";
      const line = Math.max(finding.line ?? 1, 1);
      const uri = cardUri({ cardId, path: file.path, side });
      this.newThread(uri, lines(line, line), [asComment(finding)]).label = t("comment.finding");
    }
  }
}

function lines(first: number, last: number): vscode.Range {
  return new vscode.Range(first - 1, 0, last - 1, 0);
}

function asComment({ severity, sentence, message }: Finding): vscode.Comment {
  const [label, body] = [t(`status.${severity}`), t.said(sentence, message)];
  return { ...plainComment(t("comment.reviewer"), label, body), contextValue: "finding" };
}

/** A body that is a string is shown as it is, and not as Markdown. */
function plainComment(name: string, label: string, body: string): vscode.Comment {
  return { author: { name }, label, body, mode: vscode.CommentMode.Preview };
}
