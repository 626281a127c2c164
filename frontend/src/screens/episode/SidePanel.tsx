import type { UseQueryResult } from "@tanstack/react-query";
import { useSearchParams } from "wouter";
import { Tabs } from "../../components/Tabs";
import { leaveButtonsUnfocused } from "../../lib/focus";
import type { PlayerController } from "../../player/controller";
import type { Details } from "../../player/types";
import { Tools } from "../../tools/Tools";
import { Checks } from "./Checks";
import styles from "./Episode.module.css";
import { History } from "./History";
import { Manifest, manifestDraft } from "./Manifest";
import { Overview } from "./Overview";
import type { Capture, Episode, Standing, Verdict } from "./types";

export type PanelProps = {
  capture: Capture;
  verdict: Verdict;
  episode?: Episode;
  details: Details;
  player: PlayerController;
  standing: UseQueryResult<Standing>;
};

const PANELS = {
  overview: Overview,
  tools: ({ details, player }: PanelProps) => <Tools details={details} player={player} />,
  checks: Checks,
  manifest: Manifest,
  history: History,
};

type Tab = keyof typeof PANELS;

export function SidePanel(props: PanelProps) {
  const [params, setParams] = useSearchParams();
  const tab = Object.keys(PANELS).find((name): name is Tab => name === params.get("tab")) ?? "overview";
  const [Panel, isUnsaved] = [PANELS[tab], manifestDraft(props.capture.id).useValue() !== null];
  const dot = (title: string) => <span className={styles.dot} title={title} />;
  return (
    <div className={styles.panel}>
      {/* biome-ignore lint/a11y/noStaticElementInteractions: it only keeps a click from taking the focus */}
      <div onMouseDown={leaveButtonsUnfocused}>
        <Tabs
          label="About it"
          selected={tab}
          onSelect={(name) => setParams({ ...Object.fromEntries(params), tab: name }, { replace: true })}
          tabs={[
            ["overview", "Overview"],
            ["tools", "Tools"],
            ["checks", <>Checks{props.verdict.reason && dot("A check holds it")}</>],
            ["manifest", <>Manifest{isUnsaved && dot("Not saved")}</>],
            ["history", "History"],
          ]}
        />
      </div>
      <div className={styles.tab} role="tabpanel" aria-label={tab}>
        <Panel {...props} />
      </div>
    </div>
  );
}
