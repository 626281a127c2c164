// Reads what was dropped or chosen, keeping each file's place in its folder.

export type Picked = { path: string; file: File };

/** A clone's history is as large as its files, and is never read. */
const isWanted = (path: string) => !/(^|\/)(\.git(\/|$)|\.DS_Store$)/.test(path);

export const chosenFiles = (files: FileList | null): Picked[] =>
  [...(files ?? [])]
    .map((file) => ({ path: file.webkitRelativePath || file.name, file }))
    .filter(({ path }) => isWanted(path));

/** Call it within the drop event, after which the browser hides the items. It stops once there are too many. */
export async function droppedFiles(transfer: DataTransfer, most: number): Promise<Picked[]> {
  const items = [...transfer.items].filter(({ kind }) => kind === "file");
  const roots = items.map((item) => item.webkitGetAsEntry() ?? item.getAsFile());
  const picked: Picked[] = [];
  const walk = async (entry: FileSystemEntry, path: string) => {
    if (!isWanted(path) || picked.length > most) return;
    if (entry.isFile) {
      const file = await new Promise<File>((done, fail) => (entry as FileSystemFileEntry).file(done, fail));
      picked.push({ path, file });
      return;
    }
    const reader = (entry as FileSystemDirectoryEntry).createReader();
    for (;;) {
      // Each call gives only some of a folder's entries.
      const children = await new Promise<FileSystemEntry[]>((done, fail) => reader.readEntries(done, fail));
      if (!children.length) return;
      await Promise.all(children.map((child) => walk(child, `${path}/${child.name}`)));
    }
  };
  for (const root of roots) {
    if (root instanceof File) picked.push({ path: root.name, file: root });
    else if (root) {
      await walk(root, root.name).catch((error: Error) => {
        throw new Error(`“${root.name}” cannot be read (${error.name}), so nothing was added. Try Choose a folder.`);
      });
    }
  }
  return picked;
}
