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
  const [only, ...more] = files;
  if (!only) return;
  void warnOfHiddenWhitespace();
  if (more.length) {
    const entries = files.map(sides).map(({ before, after }) => [after, before, after]);
    const title = `${oneLine(details.title, 50)} (${revision})`;
    await executeCommand("vscode.changes", inert(title), entries);
    return;
  }
  const { before, after } = sides(only);
  if (only.binary && only.status !== "modified") {
    await executeCommand("vscode.open", only.status === "added" ? after : before);
    return;
  }
  const selection = line ? new vscode.Range(line - 1, 0, line - 1, 0) : undefined;
  const title = `${posix.basename(only.path)} (${revision})`;
  await executeCommand("vscode.diff", before, after, inert(title), { selection });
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
