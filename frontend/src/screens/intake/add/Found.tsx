import { Bot, Video } from "lucide-react";
import { useState } from "react";
import { Badge } from "../../../components/Badge";
import { Button } from "../../../components/Button";
import { Card } from "../../../components/Card";
import { Message } from "../../../components/Message";
import { Notice } from "../../../components/Notice";
import { counted, duration, number, words } from "../../../lib/format";
import styles from "./Add.module.css";
import type { Dataset, Origin, Preview, Recording } from "./draft";
import { LabelFile } from "./LabelFile";
import { Table } from "./Table";

const FIRST_LISTED = 6;

type Props = { preview: Preview; origin: Origin; version: number };

/** What the files hold, and what would not be read. */
export function Found({ preview, origin, version }: Props) {
  const { datasets, recordings, recording_count, tables, label_files, unread, unread_count, remarks } = preview;
  const [showsAll, setShowsAll] = useState(false);
  const listed = showsAll ? recordings : recordings.slice(0, FIRST_LISTED);
  const isEmpty = !preview.captures && !tables.length && !label_files.length;
  return (
    <Card title="What was found">
      {isEmpty && <Notice tone="warn">There is no recording, metadata sheet or label file in this.</Notice>}
      {preview.faults.map((fault) => (
        <Notice key={fault} tone="bad">
          {fault}
        </Notice>
      ))}
      <ul className={`plain-list ${styles.found}`}>
        {datasets.map((dataset) => (
          <DatasetRow key={dataset.name} {...dataset} />
        ))}
        {listed.map((recording) => (
          <RecordingRow key={recording.name} {...recording} />
        ))}
        {recording_count > listed.length && (
          <li>
            <Video />
            <div className="row">
              <span className="grow muted">And {counted(recording_count - listed.length, "more recording")}</span>
              {recordings.length > listed.length && (
                <Button compact variant="quiet" onClick={() => setShowsAll(true)}>
                  Show more
                </Button>
              )}
            </div>
          </li>
        )}
        {tables.map((name) => (
          <Table key={name} name={name} preview={preview} origin={origin} version={version} />
        ))}
        {label_files.map((name) => (
          <LabelFile key={name} name={name} recordings={recordings} />
        ))}
      </ul>
      {unread_count > 0 && (
        <Notice tone="warn">
          <details open={unread_count <= 3}>
            <summary>{counted(unread_count, "file")} will not be read</summary>
            <p className={styles.name}>
              {unread.join(", ")}
              {unread_count > unread.length && ", …"}
            </p>
            <p className="muted small">
              To have a sensor's table read with a video, put both in a folder with a <code>capture.yaml</code> that
              lists them under <code>streams</code>.
            </p>
          </details>
        </Notice>
      )}
      {remarks.map((remark) => (
        <Notice key={remark} tone="neutral">
          {remark}
        </Notice>
      ))}
    </Card>
  );
}

function DatasetRow(dataset: Dataset) {
  const { cameras, tasks = [], task_count = 0 } = dataset;
  const facts = {
    Robot: dataset.robot_type,
    Rate: dataset.rate_hz && `${number(dataset.rate_hz, dataset.rate_hz % 1 ? 2 : 0)} steps a second`,
    Cameras:
      cameras && (cameras.map((c) => c.name + (c.width ? ` (${c.width}×${c.height})` : "")).join(", ") || "None"),
    [task_count > 1 ? `${number(task_count)} tasks` : "Task"]:
      tasks.join(" · ") + (task_count > tasks.length ? " · …" : ""),
    Licence: dataset.license ?? "Not stated",
  };
  return (
    <li>
      <Bot />
      <div className="stack">
        <div className="row">
          <strong className={styles.name}>{dataset.name}</strong>
          <Badge tone="info">{dataset.format ?? "Robot dataset"}</Badge>
          <span>{counted(dataset.episodes, "episode")}</span>
        </div>
        <dl className={styles.facts}>
          {Object.entries(facts).flatMap(([term, value]) =>
            value ? [<dt key={term}>{term}</dt>, <dd key={`${term} is`}>{value}</dd>] : [],
          )}
        </dl>
        {dataset.faults.map((fault) => (
          <Notice key={fault} tone="warn">
            {fault}
          </Notice>
        ))}
      </div>
    </li>
  );
}

function RecordingRow({ name, kind, picture, length_s, warning, faults, with: others }: Recording) {
  const facts = [kind && words(kind), picture, length_s && duration(length_s)].filter(Boolean);
  return (
    <li>
      <Video />
      <div>
        <div className="row">
          <strong className={styles.name}>{name}</strong>
          <span className="muted">{facts.join(" · ")}</span>
          {warning && <Badge tone="warn">{warning}</Badge>}
        </div>
        {others.length > 0 && <p className="muted small truncate">With {others.join(", ")}</p>}
        {faults.length > 0 && (
          <p className={`small ${styles.fault}`}>
            <Message text={faults.join(" ")} />
          </p>
        )}
      </div>
    </li>
  );
}
