// What a screen shows when it has nothing, when it is loading, and when loading failed.

import type { UseQueryResult } from "@tanstack/react-query";
import { LoaderCircle, type LucideIcon } from "lucide-react";
import type { ReactNode } from "react";
import { Button } from "./Button";
import { ErrorNotice } from "./Notice";

type EmptyProps = { icon: LucideIcon; title: string; action?: ReactNode; children?: ReactNode };

export function Empty({ icon: Icon, title, action, children }: EmptyProps) {
  return (
    <div className="empty">
      <Icon />
      <h2>{title}</h2>
      {children && <p className="muted">{children}</p>}
      {action}
    </div>
  );
}

export function Loading({ label = "Loading…" }: { label?: string }) {
  return (
    <div className="loading" role="status">
      <LoaderCircle className="spinner" /> {label}
    </div>
  );
}

/** Shows a query's data. If fetching it again fails, the data stays, under the error, with whatever was typed. */
export function Loaded<T>({ query, children }: { query: UseQueryResult<T>; children: (data: T) => ReactNode }) {
  return (
    <>
      <ErrorNotice
        error={query.error}
        action={
          <Button compact busy={query.isFetching} onClick={() => query.refetch()}>
            Try again
          </Button>
        }
      />
      {query.data !== undefined ? children(query.data) : !query.error && <Loading />}
    </>
  );
}
