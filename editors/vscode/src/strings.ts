// Picks the words of a language. Keys are typed, so a value that the API adds fails the type check.
import type { Sentence } from "./api/records";
import { WORDS } from "./words";

export type Language = "en" | "ko";
export type Key = keyof typeof WORDS;
export type Translator = ReturnType<typeof translator>;

export function translator(language: () => Language) {
  const t = (key: Key, fields: Record<string, string | number> = {}): string => {
    // A newer runtime may send a value that has no words here. Its own name is then shown.
    if (!(key in WORDS)) return key.slice(key.lastIndexOf(".") + 1);
    const words = WORDS[key][language() === "ko" ? 1 : 0];
    return words.replace(/\{(\w+)\}/g, (_, name: string) => String(fields[name]));
  };
  const time = (at: string) =>
    new Date(at).toLocaleString(language(), {
      month: "short",
      day: "numeric",
      hour: "numeric",
      minute: "2-digit",
    });
  return Object.assign(t, {
    time,
    /** The runtime's own words come in both languages. An agent's do not. */
    said: (sentence: Sentence | null | undefined, otherwise: string) =>
      sentence?.[language()] ?? otherwise,
    stale: (since?: string) => (since ? t("link.stale", { time: time(since) }) : t("link.offline")),
  });
}
