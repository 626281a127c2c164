import { ArrowUpRight, ChartColumn, ClipboardCheck, Inbox, LayoutGrid, Moon, Package, Sun } from "lucide-react";
import { useLayoutEffect, useState } from "react";
import { Link, useLocation } from "wouter";
import { Button } from "../components/Button";
import { useSession } from "../lib/session";
import styles from "./Header.module.css";
import icon from "./icon.svg";
import { UserName } from "./UserName";

const SECTIONS = [
  { title: "Browse", icon: LayoutGrid, paths: ["browse", "captures"] },
  { title: "Intake", icon: Inbox, paths: ["intake", "held", "inbox"] },
  { title: "Review", icon: ClipboardCheck, paths: ["review"] },
  { title: "Releases", icon: Package, paths: ["releases"] },
  { title: "Report", icon: ChartColumn, paths: ["report"] },
];

export function Header() {
  const current = useLocation()[0].split("/")[1] ?? "";
  const { dagster_url } = useSession();
  return (
    <header className={styles.header}>
      <Link href="/browse" className={styles.brand}>
        <img src={icon} alt="" width={24} height={24} /> egodata
      </Link>
      <nav aria-label="Sections">
        {SECTIONS.map(({ title, icon: Icon, paths }) => (
          <Link key={title} href={`/${paths[0]}`} aria-current={paths.includes(current) ? "page" : undefined}>
            <Icon /> {title}
          </Link>
        ))}
      </nav>
      {dagster_url && (
        <a className="button quiet" href={`${dagster_url}/runs`} target="_blank" rel="noreferrer">
          Runs in Dagster <ArrowUpRight />
        </a>
      )}
      <ThemeSwitch />
      <UserName />
    </header>
  );
}

function ThemeSwitch() {
  const [chosen, setChosen] = useState(localStorage.getItem("theme"));
  useLayoutEffect(() => {
    if (!chosen) return;
    document.documentElement.dataset.theme = chosen;
    localStorage.setItem("theme", chosen);
  }, [chosen]);
  const isDark = chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  const other = isDark ? "light" : "dark";
  return (
    <Button
      variant="quiet"
      icon={isDark ? Sun : Moon}
      label={`Use the ${other} theme`}
      onClick={() => setChosen(other)}
    />
  );
}
