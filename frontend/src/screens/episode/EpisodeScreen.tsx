import { Page } from "../../components/Page";

export function EpisodeScreen({ capture }: { capture: string }) {
  return <Page title={capture}>{null}</Page>;
}
