import type { ReactNode } from "react";

type Props = { title?: string; id?: string; actions?: ReactNode; children: ReactNode };

export function Card({ title, id, actions, children }: Props) {
  return (
    <section className="card" id={id} aria-label={title}>
      {title && (
        <header className="row">
          <h2 className="grow">{title}</h2>
          {actions}
        </header>
      )}
      {children}
    </section>
  );
}
