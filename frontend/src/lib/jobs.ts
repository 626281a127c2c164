// Long work runs on the server. The tray in the corner follows it on every screen.

import { useMutation, useQuery } from "@tanstack/react-query";
import { useEffect } from "react";
import { get, identityHeaders, post, queryClient } from "./api";
import { createStore } from "./store";

export type Job<Result = unknown> = {
  id: string;
  title: string;
  state: "queued" | "running" | "done" | "failed";
  message: string;
  link: string | null;
  result: Result | null;
  progress: { label: string; done: number; total: number | null; left_s: number | null } | null;
  warnings: string[];
  errors: string[];
};

export const isActive = (job: Job) => job.state === "queued" || job.state === "running";

const LOST = "The server stopped before this ended, so only a part of it may be done. Start it again.";
let listedFor: string | undefined;

/** A server that was started again knows nothing of its earlier jobs, which must not vanish as if they were done. */
async function listJobs(): Promise<Job[]> {
  const user = identityHeaders()["X-Egodata-User"];
  const known = user === listedFor ? (queryClient.getQueryData<Job[]>(["/jobs"]) ?? []) : [];
  const jobs = await get<Job[]>("/jobs");
  listedFor = user;
  const lost = known.filter((job) => (isActive(job) || job.message === LOST) && !jobs.some(({ id }) => id === job.id));
  return [...jobs, ...lost.map((job): Job => ({ ...job, state: "failed", message: LOST, progress: null }))];
}

export function useJobs() {
  return useQuery({
    queryKey: ["/jobs"],
    queryFn: listJobs,
    refetchInterval: ({ state }) => (state.data?.some(isActive) ? 500 : false),
    refetchIntervalInBackground: true,
  });
}

/** Adds a job that the server has just queued to those that are followed. */
export async function follow(job: Job) {
  listedFor = identityHeaders()["X-Egodata-User"];
  await queryClient.cancelQueries({ queryKey: ["/jobs"] });
  queryClient.setQueryData<Job[]>(["/jobs"], (jobs = []) => [
    { ...job, state: "queued" },
    ...jobs.filter(({ id }) => id !== job.id),
  ]);
}

/** Starts a job with a POST. `job` is its latest state, and `start.error` is why it was not queued. */
export function useJob<Body = void, Result = unknown>(path: string) {
  const start = useMutation({ mutationFn: (body: Body) => post<Job<Result>>(path, body), onSuccess: follow });
  const job = useJobs().data?.find(({ id }) => id === start.data?.id) as Job<Result> | undefined;
  return { start, job, isBusy: start.isPending || (job !== undefined && isActive(job)) };
}

export const jobShownInPlace = createStore<string | undefined>(undefined);

/** Keeps a job out of the tray while a screen shows it itself. */
export function useShownInPlace(id: string | undefined) {
  useEffect(() => {
    jobShownInPlace.set(id);
    return () => jobShownInPlace.set(undefined);
  }, [id]);
}
