import { Component, type ReactNode } from "react";
import { Notice } from "../components/Notice";

/** Keeps a fault in one screen from blanking the whole app. */
export class CrashBoundary extends Component<{ children: ReactNode }, { error?: Error }> {
  state: { error?: Error } = {};

  static getDerivedStateFromError = (error: Error) => ({ error });

  componentDidCatch(error: Error) {
    reportError(error);
  }

  render() {
    if (!this.state.error) return this.props.children;
    return (
      <div className="page">
        <Notice tone="bad">{`A fault in egodata itself (${this.state.error.message}). Reload the page.`}</Notice>
      </div>
    );
  }
}
