// Words in the editor's own dialogs, which would read links and icons out of other people's text.
import * as vscode from "vscode";
import { Refusal, Unreachable } from "./api/http";
import { translator, type Language } from "./strings";

/** A failure whose message is already in the reader's language. */
export class Mistake extends Error {}

export function language(): Language {
  const chosen = vscode.workspace.getConfiguration("simdeong").get<string>("language");
  return (chosen === "auto" ? vscode.env.language : chosen) === "ko" ? "ko" : "en";
}

export const t = translator(language);

/** In a notification `[text](command:…)` is a link that runs a command; in a list `$(x)` is an icon. */
export function inert(text: string): string {
  return text.replaceAll("](", "]\u200b(").replaceAll("$(", "$\u200b(");
}

export function explain(error: unknown): string {
  if (error instanceof Refusal) return t.said(error.problem.sentence, error.message);
  if (error instanceof Unreachable) return t("error.unreachable", { cause: error.message });
  if (error instanceof Mistake) return error.message;
  return t("error.other", { cause: error instanceof Error ? error.message : String(error) });
}

export async function reportingErrors(action: () => unknown): Promise<void> {
  try {
    await action();
  } catch (error) {
    void vscode.window.showErrorMessage(inert(explain(error)));
  }
}
