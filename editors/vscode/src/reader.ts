import { setTimeout as sleep } from "node:timers/promises";

const GATHER_MS = 50;
const RETRY_MS = 3_000;

/** Keeps something read: one request at a time, one more if asked meanwhile, and again on failure. */
export class Reader {
  /** Set while what was last read may be out of date. */
  failure?: { error: unknown; since?: string };
  private wanted = false;
  private reading?: Promise<void>;
  private readAt?: string;
  private retry?: NodeJS.Timeout;

  constructor(
    private readonly read: () => Promise<void>,
    private readonly done: () => void,
  ) {}

  again(): Promise<void> {
    this.wanted = true;
    return (this.reading ??= this.readWhileWanted());
  }

  private async readWhileWanted() {
    clearTimeout(this.retry);
    while (this.wanted) {
      await sleep(GATHER_MS);
      this.wanted = false;
      try {
        await this.read();
        this.failure = undefined;
        this.readAt = new Date().toISOString();
      } catch (error) {
        this.failure = { error, since: this.readAt };
      }
      this.done();
    }
    this.reading = undefined;
    if (this.failure) this.retry = setTimeout(() => void this.again(), RETRY_MS);
  }
}
