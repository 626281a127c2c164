import { Page } from "../../components/Page";

export function ReportScreen() {
  return <Page title="Report">{null}</Page>;
}
