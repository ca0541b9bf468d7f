// The list of what waits for me, with its badge and its notifications.
import * as vscode from "vscode";
import type { Inbox } from "./api/records";
import type { Chat } from "./chat/chat";
import type { Connection } from "./connection";
import { headline, oneLine, question } from "./describe";
import { inert, reportingErrors, t } from "./messages";
import { Reader } from "./reader";

const ANNOUNCED = "announced";
const ICONS = {
  land: "git-pull-request",
  plan: "checklist",
  scope: "unlock",
  command: "terminal",
  host: "globe",
  external: "pass",
};

interface Entry {
  id: string;
  conversationId: string | null;
  icon: string;
  asks: string;
  title: string;
  project: string;
  by?: string;
  deadline?: string;
}

export class InboxView implements vscode.TreeDataProvider<Entry>, vscode.Disposable {
  private inbox?: Inbox;
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onDidChangeTreeData = this.changed.event;
  private readonly view = vscode.window.createTreeView("simdeong.inbox", {
    treeDataProvider: this,
  });
  private readonly reader = new Reader(
    () => this.read(),
    () => this.draw(),
  );

  constructor(
    private readonly connection: Connection,
    private readonly chat: Chat,
    private readonly stored: vscode.Memento,
  ) {
    connection.onNews((event) => {
      if (!event || /^(approval|question)\./.test(event.type)) void this.reader.again();
    });
    connection.onLinkChanged(() => this.draw());
    connection.onLoginChanged(() => {
      this.inbox = undefined;
      this.draw();
    });
  }

  getChildren(): Entry[] {
    const cards = (this.inbox?.cards ?? []).map((card) => ({
      id: card.id,
      conversationId: card.conversation_id,
      icon: ICONS[card.kind],
      asks: question(t, card),
      title: oneLine(headline(card)),
      project: card.project,
      by: card.requester.name,
      deadline: card.expires_at,
    }));
    const questions = (this.inbox?.questions ?? []).map((asked) => ({
      id: asked.id,
      conversationId: asked.conversation_id,
      icon: "question",
      asks: t("question.title"),
      title: asked.kind === "worker" ? t("question.worker") : oneLine(asked.items[0]?.text ?? ""),
      project: asked.project,
    }));
    // An agent stands still for a question, and the cards that run out first come first.
    return [...questions, ...cards.sort((a, b) => Date.parse(a.deadline) - Date.parse(b.deadline))];
  }

  getTreeItem(entry: Entry): vscode.TreeItem {
    const deadline = entry.deadline && t("card.expires", { time: t.time(entry.deadline) });
    return Object.assign(new vscode.TreeItem(inert(entry.title)), {
      id: entry.id,
      description: inert([entry.project, entry.by].filter(Boolean).join(" · ")),
      tooltip: [entry.asks, entry.title, deadline].filter(Boolean).join("\n"),
      iconPath: new vscode.ThemeIcon(entry.icon),
      command: { command: "simdeong.show", title: "", arguments: [entry.id, entry.conversationId] },
    });
  }

  draw() {
    const { link } = this.connection;
    const count = this.getChildren().length;
    const stale = link.state === "offline" ? link : this.reader.failure;
    const tooltip = t("inbox.count", { count });
    this.view.badge = count ? { value: count, tooltip } : undefined;
    this.view.description = this.inbox?.caller.name;
    this.view.message = stale ? t.stale(stale.since) : this.inbox && !count ? t("inbox.empty") : "";
    this.changed.fire();
  }

  dispose() {
    this.view.dispose();
  }

  private async read() {
    if (this.connection.link.state !== "live") return;
    const { runtime } = this.connection;
    const inbox = await runtime.inbox();
    if (runtime !== this.connection.runtime) return;
    this.inbox = inbox;
    const entries = this.getChildren();
    const known = new Set(this.stored.get<string[]>(ANNOUNCED));
    await this.stored.update(
      ANNOUNCED,
      entries.map((entry) => entry.id),
    );
    const fresh = entries.filter((each) => !known.has(each.id));
    void reportingErrors(() => this.announce(fresh));
  }

  private async announce(fresh: Entry[]) {
    const [first, ...more] = fresh.filter((each) => !this.chat.isInSight(each.conversationId));
    if (!first || !vscode.workspace.getConfiguration("simdeong").get("notifications")) return;
    const text = more.length
      ? t("inbox.count", { count: more.length + 1 })
      : `${first.asks} ${first.title}`;
    if (!(await vscode.window.showInformationMessage(inert(text), t("inbox.open")))) return;
    if (more.length) await vscode.commands.executeCommand("simdeong.inbox.focus");
    else await this.chat.show(first.id, first.conversationId);
  }
}
