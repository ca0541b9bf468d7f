// Puts the parts together. Like the Discord bot, the extension is a view: it decides nothing.
import * as vscode from "vscode";
import { Chat } from "./chat/chat";
import { carryOut } from "./chat/intents";
import { ChatView } from "./chat/view";
import { Connection } from "./connection";
import { InboxView } from "./inbox";
import { Mistake, reportingErrors, t } from "./messages";
import { Comments, type Draft } from "./review/comments";
import { Decisions } from "./review/decisions";
import { CARD_SCHEME, cardFile, RUN_SCHEME, RuntimeFiles } from "./review/files";
import { signIn } from "./signIn";

export function activate(context: vscode.ExtensionContext) {
  const connection = new Connection(context.secrets);
  const comments = new Comments(connection, context.workspaceState);
  const decisions = new Decisions(connection, comments);
  const view = new ChatView(context.extensionUri, context.workspaceState);
  const chat = new Chat(connection, view, comments, context.workspaceState);
  const inbox = new InboxView(connection, chat, context.globalState);
  const files = new RuntimeFiles(connection);
  view.onIntent = (intent) => carryOut({ connection, chat, comments, decisions }, intent);

  const thenWrite = async (first: Promise<unknown>) => {
    await first;
    chat.draw();
    await view.reveal();
  };
  const commands = {
    signIn: () => signIn(connection),
    signOut: () => connection.signOut(),
    newConversation: () => thenWrite(chat.open({})),
    openConversation: () => chat.pickConversation(),
    addSelection: () => thenWrite(chat.pieces.addSelection()),
    addFile: (uri?: vscode.Uri) => thenWrite(chat.pieces.addFile(uri)),
    show: (id: string, conversationId: string | null) => chat.show(id, conversationId),
    approve: (uri?: vscode.Uri) => decisions.approve(cardOf(uri), { besideCard: false }),
    deny: (uri?: vscode.Uri) => decisions.deny(cardOf(uri)),
    requestChanges: (uri?: vscode.Uri) => decisions.requestChanges(cardOf(uri)),
    addComment: (reply: vscode.CommentReply) => comments.add(reply),
    deleteComment: (draft: Draft) => comments.remove(draft),
  };

  const readOnly = { isReadonly: true, isCaseSensitive: true };
  context.subscriptions.push(
    connection,
    comments,
    inbox,
    vscode.workspace.registerFileSystemProvider(CARD_SCHEME, files, readOnly),
    vscode.workspace.registerFileSystemProvider(RUN_SCHEME, files, readOnly),
    vscode.window.registerWebviewViewProvider("simdeong.chat", view, {
      webviewOptions: { retainContextWhenHidden: true },
    }),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (!change.affectsConfiguration("simdeong.language")) return;
      chat.draw();
      inbox.draw();
    }),
    ...Object.entries(commands).map(([name, action]: [string, (...given: never[]) => unknown]) =>
      vscode.commands.registerCommand(`simdeong.${name}`, (...given: never[]) =>
        reportingErrors(() => action(...given)),
      ),
    ),
  );
}

function cardOf(uri = vscode.window.activeTextEditor?.document.uri): string {
  if (uri?.scheme !== CARD_SCHEME) throw new Mistake(t("error.no_change"));
  return cardFile(uri).cardId;
}
