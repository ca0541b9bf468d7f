// What each button of the panel does. It names an id, and the runtime decides what follows.
import * as vscode from "vscode";
import type { Connection } from "../connection";
import { checkOut } from "../git";
import { t } from "../messages";
import type { Comments } from "../review/comments";
import type { Decisions } from "../review/decisions";
import { openChange } from "../review/diffs";
import { artifactUri, saveCopy } from "../review/files";
import { signIn } from "../signIn";
import type { Chat } from "./chat";
import type { Intent } from "./protocol";

export interface Parts {
  connection: Connection;
  chat: Chat;
  comments: Comments;
  decisions: Decisions;
}

/** A button stays off until the panel shows what came of it, even of a refusal. */
export async function carryOut(parts: Parts, intent: Intent): Promise<void> {
  try {
    await act(parts, intent);
  } finally {
    parts.chat.draw();
    if (intent.type !== "ready" && intent.type !== "warmUp") await parts.chat.reread();
  }
}

/** The editor forwards a loopback port to the browser, and code-server drops the path as it does. */
async function openInBrowser(address: string) {
  const { origin, pathname } = new URL(address);
  const forwarded = await vscode.env.asExternalUri(vscode.Uri.parse(origin));
  return vscode.env.openExternal(vscode.Uri.joinPath(forwarded, decodeURI(pathname)));
}

async function act({ connection, chat, comments, decisions }: Parts, intent: Intent) {
  switch (intent.type) {
    case "ready":
      return;
    case "signIn":
      return signIn(connection);
    case "newConversation":
      return chat.open({});
    case "openConversation":
      return chat.pickConversation();
    case "earlier":
      return chat.readEarlier();
    case "addSelection":
      return chat.pieces.addSelection();
    case "addFile":
      return chat.pieces.addFile();
    case "removePiece":
      chat.pieces.remove(intent.index);
      return;
    case "send":
      return chat.send(intent.draft);
    case "warmUp":
      // It only saves time, so nobody needs to hear that it failed.
      return connection.runtime.warmUp(intent.conversationId).catch(() => undefined);
    case "handOff":
      return connection.runtime.handOff(intent.conversationId);
    case "steer":
      return connection.runtime.steer(intent.runId, intent.text);
    case "stop":
      return connection.runtime.stop(intent.runId);
    case "goOn":
      return connection.runtime.goOn(chat.run(intent.runId), intent.way);
    case "accept":
    case "join":
      return connection.runtime.takeOffer(intent.offerId, intent.type);
    case "answer":
      return connection.runtime.answer(intent.questionId, intent.answers);
    case "waive":
      return decisions.waive(intent.suspectId);
    case "approve":
      return decisions.approve(intent.cardId);
    case "deny":
      return decisions.deny(intent.cardId);
    case "requestChanges":
      return decisions.requestChanges(intent.cardId);
    case "dropComments":
      return comments.drop(intent.cardId);
    case "openChange":
      return openChange(await connection.runtime.card(intent.cardId), intent);
    case "openArtifact":
      return vscode.commands.executeCommand("vscode.open", artifactUri(intent.runId, intent.path));
    case "saveArtifact":
      return saveCopy(artifactUri(intent.runId, intent.path));
    case "openPage":
      return openInBrowser(await connection.runtime.pageOf(intent.runId));
    case "checkOut": {
      const progress = { location: vscode.ProgressLocation.Window, title: t("git.fetching") };
      return vscode.window.withProgress(progress, () => checkOut(chat.run(intent.runId)));
    }
  }
}
