// Approving, denying and sending back, with the words that each asks for first.
import * as vscode from "vscode";
import { subjectOf } from "../api/records";
import type { Connection } from "../connection";
import { headline, question, target } from "../describe";
import { inert, Mistake, t } from "../messages";
import type { Comments } from "./comments";

export class Decisions {
  /** Words that did not get through, so that nobody types them twice. */
  private readonly unsent = new Map<string, string>();

  constructor(
    private readonly connection: Connection,
    private readonly comments: Comments,
  ) {}

  /** Away from the card, such as in a diff, it first shows the message and the target. */
  async approve(cardId: string, { besideCard = true } = {}) {
    const count = this.comments.all[cardId]?.length ?? 0;
    if (count || !besideCard) {
      const card = await this.openCard(cardId, "approve");
      const { kind, details } = subjectOf(card);
      const about = kind === "land" ? [details.description, target(t, details)] : [];
      const lines = [headline(card), ...about, count ? t("comment.left_behind", { count }) : ""];
      const dialog = { modal: true, detail: inert(lines.filter(Boolean).join("\n\n")) };
      const yes = await vscode.window.showWarningMessage(
        question(t, card),
        dialog,
        t("card.approve"),
      );
      if (!yes) return;
    }
    await this.connection.runtime.decide(cardId, "approve");
  }

  async deny(cardId: string) {
    const card = await this.openCard(cardId, "deny");
    const title = t(card.kind === "plan" ? "plan.deny" : "card.deny");
    await this.withWords(`deny:${cardId}`, { title, prompt: t("card.reason") }, (reason) =>
      this.connection.runtime.decide(cardId, "deny", reason),
    );
  }

  async requestChanges(cardId: string) {
    const card = await this.openCard(cardId, "request-changes");
    const count = this.comments.all[cardId]?.length ?? 0;
    const dialog = {
      title: t(card.kind === "plan" ? "plan.request-changes" : "card.request-changes"),
      prompt: count ? t("comment.add_words", { count }) : t("card.what"),
      validateInput: (text: string) => (count || text.trim() ? null : t("card.what")),
    };
    await this.withWords(`changes:${cardId}`, dialog, async (text) => {
      const comments = this.comments.all[cardId] ?? [];
      await this.connection.runtime.requestChanges(cardId, text, comments);
      await this.comments.drop(cardId, comments);
    });
  }

  async waive(suspectId: string) {
    const dialog = { title: t("result.waive"), prompt: t("card.reason") };
    await this.withWords(suspectId, dialog, (reason) =>
      this.connection.runtime.waive(suspectId, reason),
    );
  }

  /** Refuses before anyone types, if the runtime would refuse afterwards. */
  private async openCard(cardId: string, action: "approve" | "deny" | "request-changes") {
    const card = await this.connection.runtime.card(cardId);
    if (card.state !== "pending") {
      throw new Mistake(t("error.settled", { state: t(`state.${card.state}`) }));
    }
    if (card.actions.includes(action)) return card;
    const why = action === "approve" ? card.cannot_approve : null;
    throw new Mistake(t.said(why, t(`error.cannot.${action}`)));
  }

  private async withWords(
    key: string,
    dialog: vscode.InputBoxOptions,
    send: (words: string) => Promise<unknown>,
  ) {
    const value = this.unsent.get(key);
    const words = await vscode.window.showInputBox({ ...dialog, value, ignoreFocusOut: true });
    if (words === undefined) return;
    this.unsent.set(key, words);
    await send(words);
    this.unsent.delete(key);
  }
}
