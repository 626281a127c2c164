import { Page } from "../../components/Page";

export function ReleasesScreen() {
  return <Page title="Releases">{null}</Page>;
}
