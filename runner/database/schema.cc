#include "runner/database/schema.h"

#include <array>

namespace dsec {
namespace {

// Released databases exist in every version listed here. Add migrations; never edit one.
// Times are seconds since 1970. Large columns come last, so that summaries do not read them.
constexpr auto kMigrations = std::to_array<std::string_view>({R"sql(
CREATE TABLE jobs (
  job      INTEGER PRIMARY KEY AUTOINCREMENT,
  id       TEXT NOT NULL UNIQUE,
  name     TEXT NOT NULL,
  phase    TEXT NOT NULL,              -- loading, open, cancelled or removing
  created  REAL NOT NULL,
  seconds  REAL NOT NULL DEFAULT 0,    -- spent running, over all its runs
  origin   TEXT NOT NULL,              -- the job whose agent did the work: itself, unless regraded
  warnings TEXT NOT NULL DEFAULT '[]', -- JSON: what its nodes could not enforce
  manifest TEXT NOT NULL               -- JSON: the file's name, folder, text and overrides
);

CREATE TABLE tasks (
  job    INTEGER NOT NULL,
  task   INTEGER NOT NULL,             -- from 0, in the file's order
  id     TEXT NOT NULL,
  line   INTEGER NOT NULL,
  env    TEXT NOT NULL,
  fields TEXT NOT NULL,                -- JSON: its row
  UNIQUE (job, task),
  UNIQUE (job, id)
);

CREATE TABLE images (
  job    INTEGER NOT NULL,
  env    TEXT NOT NULL,
  digest TEXT NOT NULL,
  UNIQUE (job, env)
);

CREATE TABLE rollouts (
  job        INTEGER NOT NULL,
  rollout    INTEGER NOT NULL,         -- from 1
  task       INTEGER NOT NULL,
  sample     INTEGER NOT NULL,         -- from 0
  status     TEXT NOT NULL DEFAULT 'pending',
  reward     REAL,                     -- null unless graded
  raw_reward REAL,
  ending     TEXT,                     -- set once the agent's part is over
  verdict    TEXT,
  finished   REAL,
  error      TEXT,
  detail     TEXT NOT NULL DEFAULT '',
  checkpoint TEXT,                     -- JSON, while the agent works
  files      TEXT,                     -- JSON: the layers of its final changes
  completion TEXT,                     -- until `ending` is set, the sample that it was made for
  stdout     BLOB NOT NULL DEFAULT '', -- the verifier's
  stderr     BLOB NOT NULL DEFAULT '',
  UNIQUE (job, rollout),
  UNIQUE (job, task, sample)
);

CREATE TABLE attempts (
  job      INTEGER NOT NULL,
  rollout  INTEGER NOT NULL,
  attempt  INTEGER NOT NULL,           -- from 1
  started  REAL NOT NULL,
  node     TEXT,
  sandbox  TEXT,                       -- the agent's, once it has caught up with the log
  replayed INTEGER,                    -- commands run again for that; null if nothing was restored
  error    TEXT,
  PRIMARY KEY (job, rollout, attempt)
) WITHOUT ROWID;

CREATE TABLE steps (
  job     INTEGER NOT NULL,
  rollout INTEGER NOT NULL,
  step    INTEGER NOT NULL,            -- from 1
  time    REAL NOT NULL,
  seconds REAL NOT NULL,               -- the model's
  prompt_tokens     INTEGER,
  completion_tokens INTEGER,
  reply   TEXT,                        -- JSON; null if no model was asked
  UNIQUE (job, rollout, step)
);

CREATE TABLE commands (
  job     INTEGER NOT NULL,
  rollout INTEGER NOT NULL,
  command INTEGER NOT NULL,            -- from 1, across the rollout's steps
  step    INTEGER NOT NULL,
  exit    TEXT,                        -- null if the sandbox did not survive it
  code    INTEGER NOT NULL,
  seconds REAL NOT NULL,
  session_ended INTEGER NOT NULL,
  request TEXT NOT NULL,               -- JSON
  stdout  BLOB NOT NULL,
  stderr  BLOB NOT NULL,
  UNIQUE (job, rollout, command)
);

CREATE TABLE findings (
  job      INTEGER NOT NULL,
  rollout  INTEGER NOT NULL,
  rule     TEXT NOT NULL,
  severity TEXT NOT NULL,
  evidence TEXT NOT NULL
);
CREATE INDEX findings_by_rollout ON findings (job, rollout)
)sql"});

}  // namespace

Database OpenJobDatabase(const Home& home) {
  MakeFolders(home.root);
  return {home.database(), kMigrations};
}

}  // namespace dsec
