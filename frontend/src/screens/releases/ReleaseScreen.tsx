import { Page } from "../../components/Page";

export function ReleaseScreen({ name }: { name: string }) {
  return <Page title={name}>{null}</Page>;
}
