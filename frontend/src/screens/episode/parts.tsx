import type { ReactNode } from "react";
import { number } from "../../lib/format";
import type { PlayerController } from "../../player/controller";
import styles from "./Episode.module.css";

export function Section({ title, actions, children }: { title: string; actions?: ReactNode; children: ReactNode }) {
  return (
    <section className={styles.section} aria-label={title}>
      <header className="row">
        <h3 className="grow">{title}</h3>
        {actions}
      </header>
      {children}
    </section>
  );
}

export function Fact({ name, children }: { name: string; children: ReactNode }) {
  return (
    <div className={styles.fact}>
      <span className="muted">{name}</span>
      <div className="row">{children}</div>
    </div>
  );
}

/** A time that moves the playhead to itself. */
export function Moment({ player, at_s }: { player: PlayerController; at_s: number }) {
  return (
    <button
      type="button"
      className={styles.moment}
      title="Show this moment"
      onMouseDown={(event) => event.preventDefault()}
      onClick={() => player.seekTo(at_s)}
    >
      {number(at_s, 1)} s
    </button>
  );
}
