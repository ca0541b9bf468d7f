// Opens a card's change in the editor's own diff view.
import { posix } from "node:path";
import * as vscode from "vscode";
import { subjectOf, type Card } from "../api/records";
import { changedFiles, oneLine, type ChangedFile } from "../describe";
import { inert, t } from "../messages";
import { cardUri } from "./files";

interface Wanted {
  /** Left out, all the files open in one editor. */
  path?: string;
  line?: number;
  sinceLast?: boolean;
}

let hasWarned = false;

export async function openChange(card: Card, { path, line, sinceLast }: Wanted) {
  const { kind, details } = subjectOf(card);
  if (kind !== "land") return;
  const listed: ChangedFile[] = sinceLast
    ? (details.since_last?.files ?? [])
    : changedFiles(details);
  const files = listed.filter((file) => !path || file.path === path);
  const sides = (file: ChangedFile) => ({
    before: cardUri({
      cardId: card.id,
      path: file.oldPath ?? file.path,
      side: file.status === "added" ? undefined : sinceLast ? "previous" : "before",
    }),
    after: cardUri({
      cardId: card.id,
      path: file.path,
      side: file.status === "deleted" ? undefined : "after",
    }),
  });
  const number = details.revision;
  const revision = t(sinceLast ? "change.since_title" : "change.revision", { number });
  const { executeCommand } = vscode.commands;
  const openOne = (file: ChangedFile, options: vscode.TextDocumentShowOptions) => {
    const { before, after } = sides(file);
    if (file.binary && file.status !== "modified") {
      return executeCommand("vscode.open", file.status === "added" ? after : before, options);
    }
    const title = `${posix.basename(file.path)} (${revision})`;
    return executeCommand("vscode.diff", before, after, inert(title), options);
  };

  const texts = files.filter((file) => !file.binary);
  if (texts.length) void warnOfHiddenWhitespace();
  const [only, ...more] = files;
  if (!only) return;
  if (!more.length) {
    await openOne(only, {
      selection: line ? new vscode.Range(line - 1, 0, line - 1, 0) : undefined,
    });
    return;
  }
  const binaries = files.filter((file) => file.binary);
  void offerBinaries(binaries, (file) => openOne(file, { preview: false }));
  if (!texts.length) return;
  // Unlike `vscode.changes`, this takes an address, by which the title bar's buttons know the card.
  await executeCommand("_workbench.openMultiDiffEditor", {
    title: inert(`${oneLine(details.title, 50)} (${revision})`),
    multiDiffSourceUri: cardUri({ cardId: card.id, path: revision }),
    resources: texts.map((file) => ({
      originalUri: file.status === "added" ? undefined : sides(file).before,
      modifiedUri: file.status === "deleted" ? undefined : sides(file).after,
    })),
  });
}

/** The view of several files leaves these out without a word. */
async function offerBinaries(files: ChangedFile[], open: (file: ChangedFile) => Thenable<unknown>) {
  if (!files.length) return;
  const names = oneLine(files.map((file) => posix.basename(file.path)).join(", "));
  const text = inert(t("change.binaries", { count: files.length, names }));
  if (!(await vscode.window.showWarningMessage(text, t("inbox.open")))) return;
  for (const file of files) await open(file);
}

/** By default the diff view hides changes of indentation, and those land too. */
async function warnOfHiddenWhitespace() {
  const settings = vscode.workspace.getConfiguration("diffEditor");
  if (hasWarned || !settings.get("ignoreTrimWhitespace")) return;
  hasWarned = true;
  if (await vscode.window.showWarningMessage(t("change.whitespace"), t("change.show_whitespace"))) {
    await settings.update("ignoreTrimWhitespace", false, vscode.ConfigurationTarget.Global);
  }
}
