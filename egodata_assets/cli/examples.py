"""The examples in each command's help and in the reference. A test parses every one."""

_EXAMPLES = """
egodata demo
egodata demo sorting --format groot
egodata check ~/data/pick_cube
egodata check ~/data/pick_cube --all --json
egodata inspect ~/data/pick_cube
egodata ui

egodata ingest ~/data/pick_cube --allow all
egodata ingest hf://datasets/lerobot/svla_so101_pickplace --episodes 0:20 --allow all
egodata ingest take.mp4 --allow all --set task="Pack the backpack" --set contributor=c-014
egodata ingest s3://bucket/archive --metadata sheet.xlsx --sample 12
egodata merge ann/pick ben/pick --program lab --allow all
egodata record practice robots
egodata record sorting --sessions 3
egodata record vizdoom --sessions 3 --depth
egodata amend kitchen-0007 --set contributor=c-015 --why "Wrong badge"
egodata amend --metadata fixes.csv --why "From the lab's log"
egodata run

egodata status
egodata show kitchen-0007
egodata show kitchen-0007 --all
egodata view kitchen-0007 --out kitchen.rrd
egodata search "opens a drawer" --top 200 --save drawers
egodata search --like kitchen-0007
egodata query "SELECT device, count(*) AS n FROM captures GROUP BY device"
egodata report ego --out weekly

egodata score
egodata score --where task="Pick up the cube." --all
egodata trim
egodata trim --apply
egodata trim episode_000013 --start-s 1.5 --end-s 9 --apply
egodata drop episode_000013 episode_000021 --why "The bottle fell"
egodata drop --where task="test run" --why "Not demonstrations"
egodata restore episode_000021 --why "It was caught in time"
egodata tasks --unify
egodata tasks --from "grab cube" --to "Pick up the cube."
egodata duplicates --where program=ego

egodata labels import steps.csv --capture kitchen-0007 --annotator ana
egodata labels export for-label-studio --where session=s-0003
egodata labels list kitchen-0007 --history
egodata labels agreement --stratify task
egodata labels accept kitchen-0007 4e722420 --text "rinse the cup"
egodata labels reject kitchen-0007 4e722420 --why "Nothing is rinsed"
egodata labels retract kitchen-0007 4e722420 --why "Wrong take"
egodata labels accept-steps --where session=s-0003 --min-confidence 0.8
egodata annotate --terms "wash a cup,cut fruit,sweep the floor"
egodata annotate kitchen-0007 --endpoint http://localhost:8000/v1 --model my-model
egodata review --by "Ana Ruiz"
egodata review --list
egodata review --request kitchen-0007.002 --why "Is the grasp in view?"
egodata take-back kitchen-0007
egodata take-back kitchen-0007 4e722420 --why "It is a poster"
egodata handoff for-annotators --where session=s-0003
egodata guideline v2.yaml
egodata guideline v2.yaml --apply

egodata privacy queue
egodata privacy preview kitchen-0007 preview
egodata privacy hide kitchen-0007 --during 3.2:5 --box 40,100,220,260 --why "A letter"
egodata privacy dismiss kitchen-0007 --during 0:4 --box 400,60,620,360 --why "A poster"
egodata privacy mute kitchen-0007 --during 8:9.5 --why "A name is said"
egodata privacy cut kitchen-0007 --during 20:31 --why "A visitor comes in"
egodata privacy review kitchen-0007 pass --watched 0:10
egodata privacy waive kitchen-0007 faces --why "Nobody is in the room" --by "Ana Ruiz"
egodata rights grant --contributor c-014 record,deliver,retain --reference FORM-88
egodata rights withdraw --capture kitchen-0007 publish --why "Asked by email"
egodata detach archive-0031 withdrawal --why "Another take at the same bench"
egodata erase --contributor c-014 --why "Request 12"

egodata release build ego 1.0.0
egodata release build lab 1.1.0 --keep 0.7 --format groot
egodata release approve ego 1.0.0 --by "Ana Ruiz"
egodata release reject ego 1.0.0 --by "Ana Ruiz" --why "Too few kitchens"
egodata release publish ego latest s3://buyer/ego-1.0.0
egodata release publish teleop 1.0.0 hf://datasets/my-lab/pick_cube
egodata release recall ego 1.0.0 --why "A contributor withdrew"
egodata release list
egodata release show ego 1.0.0
egodata release diff ego 1.0.0 1.1.0
egodata release latest ego
egodata release latest ego 1.0.0 --why "1.1.0 trains worse"
egodata release freeze game 1.0.0 caves --metric "success rate" --seed 7
egodata release unhold ego --where contributor=c-014 --why "A new test set"
egodata release verify ~/downloads/ego-1.0.0
egodata trace ego@1.0.0 --index 4711
egodata trace kitchen-0007
egodata feedback import run.yaml --trials trials.csv
egodata feedback list
egodata feedback plan ego
egodata feedback accept ego 7c1f0a2b --by "Ana Ruiz"
egodata feedback compare real-only with-synthetic

egodata init
egodata models list
egodata models fetch
egodata completion bash
egodata serve worker --processes 4
egodata serve daemon
egodata serve code
egodata serve ui
egodata serve review
egodata serve pages
egodata fsck
egodata fsck --repair --from /mnt/backup
egodata gc
egodata gc --remove
"""


def examples_of(command: str) -> list[str]:
    """Return the examples of a command, such as `release build`."""
    return [line for line in _EXAMPLES.splitlines() if f"{line} ".startswith(f"egodata {command} ")]
