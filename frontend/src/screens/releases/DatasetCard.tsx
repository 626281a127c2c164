import { createElement, type ReactNode } from "react";
import { Card } from "../../components/Card";
import { Loaded } from "../../components/States";
import { useApi } from "../../lib/api";
import styles from "./Version.module.css";

type Node = string | [string, Node[]];

const PLAIN = ["p", "ul", "ol", "li", "table", "thead", "tbody", "tr", "th", "td", "pre", "code", "strong", "em"];
// The page has its own first heading, so the card's are a level lower.
const TAGS = new Map([...PLAIN.map((tag) => [tag, tag] as const), ["h1", "h2"], ["h2", "h3"], ["h3", "h4"]]);

const element = (node: Node, key: number): ReactNode =>
  typeof node === "string" ? node : createElement(TAGS.get(node[0]) ?? "span", { key }, node[1].map(element));

/** The version's README.md. It holds people's text, so its elements have no attributes, links or pictures. */
export function DatasetCard({ name }: { name: string }) {
  const query = useApi<Node[]>("/releases/card", { name });
  return (
    <Card>
      <Loaded query={query}>{(nodes) => <article className={styles.card}>{nodes.map(element)}</article>}</Loaded>
    </Card>
  );
}
