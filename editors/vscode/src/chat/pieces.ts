// Selections and files that wait to go with the next request.
import { posix } from "node:path";
import * as vscode from "vscode";
import type { ContextMessage } from "../api/records";
import type { Runtime } from "../api/runtime";
import { pathInRepository } from "../git";
import { Mistake, t } from "../messages";

// A request takes ten files, and cuts a message of its context at 6,000 characters and all at 24,000.
const MOST_PIECES = 10;
const LONGEST_INLINE = 2_000;
const MOST_BYTES = 10 * 2 ** 20;

interface Piece {
  /** The path, and for a selection its lines. */
  about: string;
  name: string;
  content: string | Uint8Array;
  uploaded?: { to: Runtime; id: string };
}

export class Pieces {
  private pieces: Piece[] = [];

  get names(): string[] {
    return this.pieces.map((piece) => piece.about);
  }

  async addSelection() {
    const editor = vscode.window.activeTextEditor;
    const selections = editor?.selections.filter((each) => !each.isEmpty) ?? [];
    if (!editor || !selections.length) throw new Mistake(t("error.no_selection"));
    const path = await pathInRepository(editor.document.uri);
    for (const selection of selections) {
      // A selection of whole lines ends at the start of the next one.
      const first = selection.start.line + 1;
      const last = selection.end.line + (selection.end.character ? 1 : 0);
      const about = `${path}:${first}${last > first ? `-${last}` : ""}`;
      this.add({ about, name: posix.basename(path), content: editor.document.getText(selection) });
    }
  }

  async addFile(uri = activeFile()) {
    if (!uri) throw new Mistake(t("error.no_file"));
    const path = await pathInRepository(uri);
    // What is on the screen, if that has not been saved.
    const open = vscode.workspace.textDocuments.find((each) => String(each.uri) === String(uri));
    if (!open && (await vscode.workspace.fs.stat(uri)).size > MOST_BYTES) {
      throw new Mistake(t("error.too_large", { path }));
    }
    const content = open ? open.getText() : await vscode.workspace.fs.readFile(uri);
    this.add({ about: path, name: posix.basename(path), content });
  }

  remove(index: number) {
    this.pieces.splice(index, 1);
  }

  /** Sends them with `send`, and forgets them once that has worked. */
  async sendWith<T>(runtime: Runtime, send: (messages: ContextMessage[]) => Promise<T>) {
    const sent = [...this.pieces];
    const answer = await send(await Promise.all(sent.map((piece) => asMessage(runtime, piece))));
    this.pieces = this.pieces.filter((piece) => !sent.includes(piece));
    return answer;
  }

  private add(piece: Piece) {
    const others = this.pieces.filter((each) => each.about !== piece.about);
    if (others.length >= MOST_PIECES) throw new Mistake(t("error.too_many", { most: MOST_PIECES }));
    this.pieces = [...others, piece];
  }
}

function activeFile(): vscode.Uri | undefined {
  // An image has a tab, but no text editor.
  const input = vscode.window.tabGroups.activeTabGroup.activeTab?.input;
  if (input instanceof vscode.TabInputCustom) return input.uri;
  return vscode.window.activeTextEditor?.document.uri;
}

async function asMessage(runtime: Runtime, piece: Piece): Promise<ContextMessage> {
  const { about, content } = piece;
  if (typeof content === "string" && content.length <= LONGEST_INLINE) {
    return { relation: "selected", about, text: content };
  }
  // The id is kept, so that a second try is the same request and cannot start a second run.
  if (piece.uploaded?.to !== runtime) {
    const { id } = await runtime.upload(piece.name, Buffer.from(content));
    piece.uploaded = { to: runtime, id };
  }
  return { relation: "selected", about, attachments: [piece.uploaded.id] };
}
