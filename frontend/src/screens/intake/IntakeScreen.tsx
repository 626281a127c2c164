import { Page } from "../../components/Page";

export function IntakeScreen() {
  return <Page title="Intake">{null}</Page>;
}
