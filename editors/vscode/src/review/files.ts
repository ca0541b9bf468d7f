// A card's files and a run's artifacts as read-only files, so that every editor can open them.
import { homedir } from "node:os";
import { posix } from "node:path";
import * as vscode from "vscode";
import type { Side } from "../api/records";
import type { Connection } from "../connection";
import { explain } from "../messages";

export const CARD_SCHEME = "simdeong-card";
export const RUN_SCHEME = "simdeong-run";
const KEPT_FILES = 40;

export interface CardFile {
  cardId: string;
  path: string;
  /** Left out, it is the empty side of a file that is new or deleted. */
  side?: Side;
}

// The ids are in the authority, since the editor cannot show an image whose address has a query.
export function cardUri({ cardId, path, side }: CardFile): vscode.Uri {
  const authority = side ? `${cardId}.${side}` : cardId;
  return vscode.Uri.from({ scheme: CARD_SCHEME, authority, path: `/${path}` });
}

export function cardFile(uri: vscode.Uri): CardFile {
  const [cardId = "", side] = uri.authority.split(".");
  return { cardId, path: uri.path.slice(1), side: side as Side | undefined };
}

export function artifactUri(runId: string, path: string): vscode.Uri {
  return vscode.Uri.from({ scheme: RUN_SCHEME, authority: runId, path: `/${path}` });
}

export async function saveCopy(uri: vscode.Uri) {
  const folder = vscode.workspace.workspaceFolders?.[0]?.uri ?? vscode.Uri.file(homedir());
  const defaultUri = vscode.Uri.joinPath(folder, posix.basename(uri.path));
  const [content, place] = await Promise.all([
    vscode.workspace.fs.readFile(uri),
    vscode.window.showSaveDialog({ defaultUri }),
  ]);
  if (place) await vscode.workspace.fs.writeFile(place, content);
}

export class RuntimeFiles implements vscode.FileSystemProvider {
  // These files never change. An editor asks for each twice: for its size, and to read it.
  private readonly kept = new Map<string, Promise<Uint8Array>>();
  readonly onDidChangeFile = new vscode.EventEmitter<vscode.FileChangeEvent[]>().event;

  constructor(private readonly connection: Connection) {
    connection.onLoginChanged(() => {
      this.kept.clear();
      const tabs = vscode.window.tabGroups.all.flatMap((group) => group.tabs);
      void vscode.window.tabGroups.close(tabs.filter(showsRuntimeFile));
    });
  }

  async stat(uri: vscode.Uri): Promise<vscode.FileStat> {
    const size = (await this.readFile(uri)).length;
    return { type: vscode.FileType.File, ctime: 0, mtime: 0, size };
  }

  async readFile(uri: vscode.Uri): Promise<Uint8Array> {
    const key = uri.toString();
    const content = this.kept.get(key) ?? this.fetch(uri);
    this.kept.set(key, content);
    for (const old of [...this.kept.keys()].slice(0, -KEPT_FILES)) this.kept.delete(old);
    try {
      return await content;
    } catch (error) {
      this.kept.delete(key);
      throw vscode.FileSystemError.Unavailable(explain(error));
    }
  }

  watch = () => new vscode.Disposable(() => undefined);
  readDirectory = () => [];
  createDirectory = readOnly;
  writeFile = readOnly;
  delete = readOnly;
  rename = readOnly;

  private async fetch(uri: vscode.Uri): Promise<Uint8Array> {
    await this.connection.ready;
    const { runtime } = this.connection;
    if (uri.scheme === RUN_SCHEME) return runtime.artifact(uri.authority, uri.path.slice(1));
    const { cardId, path, side } = cardFile(uri);
    return side ? runtime.cardFile(cardId, path, side) : new Uint8Array();
  }
}

/** The kinds of tab share no type, and the one for several diffs has no public one. */
function showsRuntimeFile({ input }: vscode.Tab): boolean {
  type Shown = { uri?: vscode.Uri; modified?: vscode.Uri; textDiffs?: Shown[] };
  const shown = (input ?? {}) as Shown;
  return [shown, ...(shown.textDiffs ?? [])].some(({ uri, modified }) =>
    [CARD_SCHEME, RUN_SCHEME].includes((uri ?? modified)?.scheme ?? ""),
  );
}

function readOnly(uri: vscode.Uri): never {
  throw vscode.FileSystemError.NoPermissions(uri);
}
