import type { ReactNode } from "react";
import { useTitle } from "../lib/title";

type Props = { title: string; about?: ReactNode; actions?: ReactNode; children: ReactNode };

/** A screen that is one column under a heading. */
export function Page({ title, about, actions, children }: Props) {
  useTitle(title);
  return (
    <div className="page">
      <header className="row">
        <div className="grow">
          <h1>{title}</h1>
          {about && <div className="muted">{about}</div>}
        </div>
        {actions}
      </header>
      {children}
    </div>
  );
}
