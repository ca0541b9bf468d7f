// The frame that the panel lives in, and the messages to and from it.
import * as vscode from "vscode";
import { explain } from "../messages";
import type { Draft, FromPanel, Intent, ToPanel } from "./protocol";

// A webview can keep state itself, but the editor saves that only every few seconds.
const DRAFT = "draft";

export class ChatView implements vscode.WebviewViewProvider {
  onIntent: (intent: Intent) => Promise<unknown> = () => Promise.resolve();
  private view?: vscode.WebviewView;
  private isReady = false;
  private focusOnceReady?: ToPanel;

  constructor(
    private readonly root: vscode.Uri,
    private readonly stored: vscode.Memento,
  ) {}

  get isVisible(): boolean {
    return this.view?.visible ?? false;
  }

  resolveWebviewView(view: vscode.WebviewView) {
    const { webview } = (this.view = view);
    const address = (path: string) =>
      String(webview.asWebviewUri(vscode.Uri.joinPath(this.root, path)));
    webview.options = { enableScripts: true, localResourceRoots: [this.root] };
    webview.onDidReceiveMessage((message: FromPanel) => this.receive(message));
    view.onDidDispose(() => {
      this.view = undefined;
      this.isReady = false;
    });
    webview.html = `<!doctype html>
      <meta charset="utf-8">
      <meta http-equiv="Content-Security-Policy"
        content="default-src 'none'; style-src ${webview.cspSource}; script-src ${webview.cspSource}">
      <link rel="stylesheet" href="${address("media/panel.css")}">
      <body><script src="${address("dist/panel.js")}"></script></body>`;
  }

  post(message: ToPanel) {
    if (this.isReady) void this.view?.webview.postMessage(message);
  }

  /** Shows the panel at a card or a question, or else at the message box. */
  async reveal(id?: string) {
    await vscode.commands.executeCommand("simdeong.chat.focus");
    if (this.isReady) this.post({ type: "focus", id });
    else this.focusOnceReady = { type: "focus", id };
  }

  private async receive(message: FromPanel) {
    if (message.type === "draft") return this.stored.update(DRAFT, message.draft);
    const { id, intent } = message;
    if (intent.type === "ready") {
      this.isReady = true;
      const draft = this.stored.get<Draft>(DRAFT);
      if (draft) this.post({ type: "draft", draft });
    }
    const problem = await this.onIntent(intent).then(() => undefined, explain);
    this.post({ type: "done", id, problem });
    if (this.focusOnceReady) this.post(this.focusOnceReady);
    this.focusOnceReady = undefined;
  }
}
