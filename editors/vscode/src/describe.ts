// Words for records, which the panel, the list and the dialogs share.
import { subjectOf, type Card, type Change, type LandDetails } from "./api/records";
import type { Translator } from "./strings";

export interface ChangedFile extends Change {
  /** Set if the file was renamed. */
  oldPath?: string;
}

export function question(t: Translator, card: Card): string {
  const { kind, details } = subjectOf(card);
  return t(kind === "land" && details.override ? "ask.override" : `ask.${kind}`);
}

export function headline(card: Card): string {
  const { kind, details } = subjectOf(card);
  switch (kind) {
    case "command":
      return details.command;
    case "scope":
      return details.paths.join(", ");
    case "host":
      return details.hosts.join(", ");
    case "land":
    case "plan":
    case "external":
      return details.title;
  }
}

export function target(t: Translator, { destination: to, land, draft, branch }: LandDetails) {
  // A branch for one run is named after it, which tells a reader nothing.
  if (!to?.branch_id) return t(draft ? "target.draft" : `target.${land}`, { branch });
  const fields = { branch, name: to.name, number: to.pull_request ?? 0 };
  if (to.pull_request) return t("target.its_pull", fields);
  if (land === "pull_request") return t(draft ? "target.new_draft" : "target.new_pull", fields);
  return t(to.exists ? "target.existing" : "target.new", fields);
}

/** The card lists both names of a renamed file, which become one entry here. */
export function changedFiles({ files, renames }: LandDetails): ChangedFile[] {
  const gone = new Set(renames.map((each) => each.old));
  const arrived = new Map(renames.map((each) => [each.new, each]));
  return files
    .filter((file) => !gone.has(file.path))
    .map((file) => {
      const rename = arrived.get(file.path);
      if (!rename) return file;
      const { old: oldPath, added, removed } = rename;
      return { ...file, status: "modified", oldPath, added, removed };
    });
}

export function oneLine(text: string, limit = 120): string {
  const characters = Array.from(text.replace(/[\s\p{Bidi_Control}]+/gu, " ").trim());
  return characters.slice(0, limit).join("") + (characters.length > limit ? "…" : "");
}
