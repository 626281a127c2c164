import { CircleAlert, CircleCheck, Info, TriangleAlert } from "lucide-react";
import type { ReactNode } from "react";
import type { Tone } from "./Badge";
import { Message } from "./Message";

const ICONS = { good: CircleCheck, warn: TriangleAlert, bad: CircleAlert, info: Info, neutral: Info };

export function Notice({ tone = "info", action, children }: { tone?: Tone; action?: ReactNode; children: ReactNode }) {
  const Icon = ICONS[tone];
  return (
    <div className={`notice ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      <Icon />
      <div className="grow">{typeof children === "string" ? <Message text={children} /> : children}</div>
      {action}
    </div>
  );
}

export function ErrorNotice({ error, action }: { error: Error | null | undefined; action?: ReactNode }) {
  return error ? (
    <Notice tone="bad" action={action}>
      {error.message}
    </Notice>
  ) : null;
}
