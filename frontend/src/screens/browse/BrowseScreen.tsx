import { Page } from "../../components/Page";

export function BrowseScreen() {
  return <Page title="Browse">{null}</Page>;
}
