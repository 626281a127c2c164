import { useIsFetching, useIsMutating, useQuery } from "@tanstack/react-query";
import { Compass } from "lucide-react";
import { Link, Route, Switch, useLocation } from "wouter";
import { Empty, Loaded } from "../components/States";
import { get, setShownName } from "../lib/api";
import { type Session, SessionContext } from "../lib/session";
import { BrowseScreen } from "../screens/browse/BrowseScreen";
import { EpisodeScreen } from "../screens/episode/EpisodeScreen";
import { IntakeScreen } from "../screens/intake/IntakeScreen";
import { ReleaseScreen } from "../screens/releases/ReleaseScreen";
import { ReleasesScreen } from "../screens/releases/ReleasesScreen";
import { ReportScreen } from "../screens/report/ReportScreen";
import { ReviewScreen } from "../screens/review/ReviewScreen";
import { CrashBoundary } from "./CrashBoundary";
import { Header } from "./Header";
import { useScrollMemory } from "./scrolling";
import { Tray } from "./Tray";
import { chosenName } from "./UserName";

async function openSession() {
  setShownName(chosenName.get());
  const session = await get<Session>("/session");
  setShownName(session.user);
  return session;
}

export function App() {
  // It is never fetched again unasked, so the name in the header cannot change under a person's hands.
  const session = useQuery({ queryKey: ["/session"], queryFn: openSession, staleTime: Number.POSITIVE_INFINITY });
  return (
    <Loaded query={session}>
      {(value) => (
        <SessionContext value={value}>
          <Header />
          <Screens />
          <Tray />
        </SessionContext>
      )}
    </Loaded>
  );
}

const ROUTES = (
  <Switch>
    <Route path="/browse" component={BrowseScreen} />
    <Route path="/captures/:capture">{({ capture }) => <EpisodeScreen key={capture} capture={capture} />}</Route>
    <Route path="/review" component={ReviewScreen} />
    <Route path={/^\/(intake|held|inbox)$/} component={IntakeScreen} />
    <Route path="/releases" component={ReleasesScreen} />
    <Route path="/releases/:name">{({ name }) => <ReleaseScreen key={name} name={decodeURIComponent(name)} />}</Route>
    <Route path="/report" component={ReportScreen} />
    <Route>
      <Empty icon={Compass} title="There is no such page" action={<Link href="/browse">Browse episodes</Link>} />
    </Route>
  </Switch>
);

function Screens() {
  const [path] = useLocation();
  useScrollMemory(path);
  const isBusy = useIsFetching({ predicate: ({ queryKey }) => queryKey[0] !== "/jobs" }) + useIsMutating() > 0;
  return (
    <main aria-busy={isBusy}>
      <CrashBoundary key={path}>{ROUTES}</CrashBoundary>
    </main>
  );
}
