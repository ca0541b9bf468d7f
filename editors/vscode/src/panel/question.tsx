import { useState } from "preact/hooks";
import type { Question } from "../api/records";
import { ask, t } from "./bridge";
import { Plain } from "./text";

export function QuestionView({ question }: { question: Question }) {
  const [answers, setAnswers] = useState(question.items.map(() => ""));
  const [isBusy, setBusy] = useState(false);
  const isOpen = question.state === "pending";
  const isComplete = answers.every((answer) => answer.trim());
  const send = () => {
    if (!isComplete || isBusy) return;
    setBusy(true);
    void ask({ type: "answer", questionId: question.id, answers }).then(() => setBusy(false));
  };
  return (
    <section id={question.id} class={`card stack ${isOpen ? "waiting" : ""}`}>
      {question.items.map(({ text, options }, index) => {
        const [answer = "", given] = [answers[index], question.answers?.[index]];
        const choose = (value: string) => setAnswers(answers.with(index, value));
        return (
          <fieldset class="stack">
            <legend>
              <Plain text={question.kind === "worker" ? t("question.worker") : text} />
            </legend>
            {given && (
              <p class="quiet">
                <Plain text={`${question.answered_by?.name ?? ""}: ${given}`} />
              </p>
            )}
            {isOpen &&
              options.map((option) => (
                <label class="row">
                  <input
                    type="radio"
                    name={`${question.id}-${index}`}
                    checked={answer === option}
                    onChange={() => choose(option)}
                  />
                  <Plain text={option} />
                </label>
              ))}
            {isOpen && question.kind === "agent" && (
              <input
                aria-label={t(options.length ? "question.own" : "question.answer")}
                placeholder={t(options.length ? "question.own" : "question.answer")}
                value={answer}
                onInput={(event) => choose(event.currentTarget.value)}
                onKeyDown={(event) => {
                  if (event.key === "Enter" && !event.isComposing) send();
                }}
              />
            )}
          </fieldset>
        );
      })}
      {question.state === "closed" && <p class="quiet">{t("question.closed")}</p>}
      {isOpen && (
        <div>
          <button type="button" class="primary" disabled={!isComplete || isBusy} onClick={send}>
            {t("question.answer")}
          </button>
        </div>
      )}
    </section>
  );
}
