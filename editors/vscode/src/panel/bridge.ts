// The panel's end of the messages, and the state that it draws.
import { useEffect, useState } from "preact/hooks";
import type { Draft, FromPanel, Intent, State, ToPanel } from "../chat/protocol";
import { translator } from "../strings";

declare function acquireVsCodeApi(): { postMessage(message: FromPanel): void };

const editor = acquireVsCodeApi();
const waiting = new Map<number, (worked: boolean) => void>();
const listeners = new Set<() => void>();
let lastId = 0;

interface Store {
  state?: State;
  draft: Draft;
  problem?: string;
  /** What to bring into view: a card or a question, or else the end. Each request is a new object. */
  focus?: { id?: string; toType?: boolean };
}

let store: Store = {
  draft: { text: "", project: "", worker: "", mode: "auto" },
};

export const t = translator(() => store.state?.language ?? "en");

export function useStore(): Store {
  const [, redraw] = useState(store);
  useEffect(() => {
    const listener = () => redraw(store);
    listeners.add(listener);
    listener();
    return () => listeners.delete(listener);
  }, []);
  return store;
}

export function update(changes: Partial<Store>) {
  store = { ...store, ...changes };
  for (const listener of listeners) listener();
}

export function editDraft(edit: (draft: Draft) => Partial<Draft>) {
  update({ draft: { ...store.draft, ...edit(store.draft) } });
  editor.postMessage({ type: "draft", draft: store.draft });
}

/** Whether it worked. If it did not, the panel says why. */
export function ask(intent: Intent): Promise<boolean> {
  if (intent.type !== "warmUp") update({ problem: undefined });
  editor.postMessage({ type: "intent", id: ++lastId, intent });
  return new Promise((resolve) => waiting.set(lastId, resolve));
}

/** Another conversation starts from its own worker and model. What was typed stays. */
function follow({ thread, loading }: State) {
  const own = thread?.conversations[0];
  if (loading || own?.id === store.draft.conversationId) return;
  editDraft((draft) => ({
    conversationId: own?.id,
    project: own?.project ?? draft.project,
    worker: own?.worker ?? "",
    mode: "auto",
    choice: undefined,
  }));
}

window.addEventListener("message", ({ data }: MessageEvent<ToPanel>) => {
  switch (data.type) {
    case "state":
      document.documentElement.lang = data.state.language;
      follow(data.state);
      update({ state: data.state });
      break;
    case "draft":
      update({ draft: data.draft });
      break;
    case "done":
      if (data.problem) update({ problem: data.problem });
      waiting.get(data.id)?.(!data.problem);
      waiting.delete(data.id);
      break;
    case "problem":
      update({ problem: data.problem });
      break;
    case "focus":
      update({ focus: { id: data.id, toType: !data.id } });
  }
});
