import { Hourglass } from "lucide-react";
import { useEffect, useMemo, useRef } from "react";
import { useSearchParams } from "wouter";
import { Button } from "../../components/Button";
import { Message } from "../../components/Message";
import { ErrorNotice, Notice } from "../../components/Notice";
import { Empty, Loaded } from "../../components/States";
import { refreshAll, useApi } from "../../lib/api";
import { useJob } from "../../lib/jobs";
import type { PlayerController } from "../../player/controller";
import { Player } from "../../player/Player";
import type { Details } from "../../player/types";
import { usePlayer } from "../../player/usePlayer";
import styles from "./Episode.module.css";
import { Heading } from "./Heading";
import { SidePanel } from "./SidePanel";
import type { Capture, Episode, Standing } from "./types";

const SETTLED_MS = 400;
const STALE_MS = 10_000;

/** One episode, or without `episode` in the address the whole take. */
export function EpisodeScreen({ capture: name }: { capture: string }) {
  const asked = useSearchParams()[0].get("episode");
  const query = useApi<Capture>("/capture", { capture: name });
  const isStale = Boolean(query.data?.stale);
  useEffect(() => {
    // A run elsewhere may bring it up to date at any moment.
    const timer = isStale ? setInterval(refreshAll, STALE_MS) : undefined;
    return () => clearInterval(timer);
  }, [isStale]);
  return (
    <div className={styles.screen}>
      <Loaded query={query}>
        {(capture) => {
          const episodes = capture.verdict?.episodes ?? [];
          // A privacy cut renames an episode after its parts, and taking the cut back renames them again.
          const episode =
            episodes.find(({ id }) => id === asked) ??
            episodes.find(({ id }) => id.split(".cut")[0] === asked?.split(".cut")[0]);
          return (
            <>
              <Heading capture={capture} episode={episode} />
              {asked && !episode && capture.verdict && (
                <Notice tone="warn">It has no such episode now, so this is the whole take.</Notice>
              )}
              {capture.verdict ? (
                <Body key={episode?.id} capture={capture} episode={episode} />
              ) : (
                <Empty
                  icon={Hourglass}
                  title="It has not been judged yet"
                  action={<JudgeButton capture={capture.id} />}
                >
                  A run reads its files, checks them and makes its clips.
                </Empty>
              )}
            </>
          );
        }}
      </Loaded>
    </div>
  );
}

function JudgeButton({ capture }: { capture: string }) {
  const { start, isBusy } = useJob<{ capture: string }>("/capture/judge");
  return (
    <>
      <Button compact variant="primary" busy={isBusy} onClick={() => start.mutate({ capture })}>
        Judge it now
      </Button>
      <ErrorNotice error={start.error} />
    </>
  );
}

type Props = { capture: Capture; episode?: Episode };

function Body({ capture, episode }: Props) {
  const query = useApi<Details>("/episode", { capture: capture.id, episode: episode?.id });
  return (
    <>
      {capture.stale && (
        <Notice tone="warn" action={<JudgeButton capture={capture.id} />}>
          <Message text={`What is shown is out of date. It waits for a run after ${capture.stale}.`} />
        </Notice>
      )}
      <Loaded query={query}>{(details) => <Workbench capture={capture} episode={episode} details={details} />}</Loaded>
    </>
  );
}

function Workbench({ capture, episode, details }: Props & { details: Details }) {
  const player = usePlayer(details);
  const standing = useApi<Standing>("/capture/standing", { capture: capture.id });
  const scores = standing.data?.scores;
  const reasons = useMemo(
    () =>
      Object.entries(scores ?? {})
        .flatMap(([id, score]) => (!episode || id === episode.id ? (score?.reasons ?? []) : []))
        .map(({ at_s, message }) => ({ start_s: at_s, end_s: at_s, text: message })),
    [scores, episode],
  );
  useTimeInAddress(player);
  return (
    <div className={styles.workbench}>
      <Player player={player} details={details} reasons={reasons} />
      {capture.verdict && <SidePanel {...{ capture, episode, details, player, standing }} verdict={capture.verdict} />}
    </div>
  );
}

/** `t` in the address moves the playhead, and follows it when it comes to rest. */
function useTimeInAddress(player: PlayerController) {
  const [params, setParams] = useSearchParams();
  const [t, written] = [params.get("t"), useRef<string | null>(null)];
  useEffect(() => {
    if (t && t !== written.current && Number.isFinite(Number(t))) player.seekTo(Number(t));
  }, [player, t]);
  useEffect(() => {
    let [timer, last] = [0, player.step.get()];
    const write = () => {
      if (player.isPlaying.get() || last === player.step.get()) return;
      last = player.step.get();
      written.current = String(Math.floor(player.seconds(last) * 1000 + 0.001) / 1000);
      setParams(
        new URLSearchParams({ ...Object.fromEntries(new URLSearchParams(location.search)), t: written.current }),
        { replace: true },
      );
    };
    const stop = player.step.subscribe(() => {
      clearTimeout(timer);
      timer = window.setTimeout(write, SETTLED_MS);
    });
    return () => {
      stop();
      clearTimeout(timer);
    };
  }, [player, setParams]);
}
