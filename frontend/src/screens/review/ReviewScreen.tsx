import { Page } from "../../components/Page";

export function ReviewScreen() {
  return <Page title="Review">{null}</Page>;
}
