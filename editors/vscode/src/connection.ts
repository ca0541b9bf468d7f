// The login, and the event stream that says when to read something again.
import { setTimeout as sleep } from "node:timers/promises";
import * as vscode from "vscode";
import { Refusal, type Login } from "./api/http";
import type { Event } from "./api/records";
import { Runtime } from "./api/runtime";
import type { Link } from "./chat/protocol";
import { explain, Mistake, t } from "./messages";

// The address is kept with the token. As a setting, a repository could send the token elsewhere.
const LOGIN = "login";
const FIRST_RETRY_MS = 250;
const LAST_RETRY_MS = 5_000;
// Some changes have no event: a reloaded config, or a card in a project that one is outside of.
const POLL_MS = 30_000;

export class Connection implements vscode.Disposable {
  link: Link = { state: "connecting" };
  private current?: Runtime;
  private listening = new AbortController();
  private readonly linkChanged = new vscode.EventEmitter<void>();
  private readonly loginChanged = new vscode.EventEmitter<void>();
  private readonly news = new vscode.EventEmitter<Event | undefined>();
  private readonly poll = setInterval(() => this.rereadAll(), POLL_MS);
  private readonly watching: vscode.Disposable;

  readonly onLinkChanged = this.linkChanged.event;
  /** All that was read with the last login must be dropped. */
  readonly onLoginChanged = this.loginChanged.event;
  /** Without an event, anything may have changed. */
  readonly onNews = this.news.event;
  /** Settles once the stored login has been read. */
  readonly ready: Promise<void>;

  constructor(private readonly secrets: vscode.SecretStorage) {
    this.ready = this.readLogin();
    this.watching = secrets.onDidChange(() => this.readLogin());
  }

  get runtime(): Runtime {
    if (!this.current) throw new Mistake(t("error.signed_out"));
    return this.current;
  }

  get address(): string | undefined {
    return this.current?.login.address;
  }

  /** Throws, and keeps the last login, unless the runtime accepts this one. */
  async signIn(login: Login): Promise<string> {
    const { caller } = await new Runtime(login).inbox();
    await this.secrets.store(LOGIN, JSON.stringify(login));
    await this.readLogin();
    return caller.name;
  }

  async signOut() {
    await this.secrets.delete(LOGIN);
    await this.readLogin();
  }

  rereadAll() {
    if (this.link.state === "live") this.news.fire(undefined);
  }

  dispose() {
    this.listening.abort();
    clearInterval(this.poll);
    this.watching.dispose();
  }

  private async readLogin() {
    const stored = await this.secrets.get(LOGIN);
    if (stored && stored === JSON.stringify(this.current?.login)) return;
    const previous = this.current;
    this.listening.abort();
    this.listening = new AbortController();
    this.current = stored ? new Runtime(JSON.parse(stored) as Login) : undefined;
    this.setLink({ state: this.current ? "connecting" : "signed_out" });
    if (previous) this.loginChanged.fire();
    if (this.current) void this.listen(this.current, this.listening.signal);
  }

  /** Events that were missed are not replayed: each new stream has everything read again. */
  private async listen(runtime: Runtime, stop: AbortSignal) {
    let pause = FIRST_RETRY_MS;
    let since: string | undefined;
    const heard = () => {
      since = new Date().toISOString();
      if (this.link.state === "live" || stop.aborted) return;
      pause = FIRST_RETRY_MS;
      this.setLink({ state: "live" });
      this.rereadAll();
    };
    for (;;) {
      const error: unknown = await runtime
        .listen(stop, heard, (event) => this.news.fire(event))
        .catch((failure: unknown) => failure);
      if (stop.aborted) return;
      if (error instanceof Refusal && error.problem.status === 401) {
        this.setLink({ state: "refused" });
        this.loginChanged.fire();
        return;
      }
      this.setLink({ state: "offline", since, cause: error ? explain(error) : undefined });
      await sleep(pause);
      pause = Math.min(pause * 2, LAST_RETRY_MS);
    }
  }

  private setLink(link: Link) {
    this.link = link;
    const signedIn = link.state !== "signed_out" && link.state !== "refused";
    void vscode.commands.executeCommand("setContext", "simdeong.signedIn", signedIn);
    this.linkChanged.fire();
  }
}
