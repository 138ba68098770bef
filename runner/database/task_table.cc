#include "runner/database/task_table.h"

#include <fmt/format.h>

namespace dsec::runner {
namespace {

std::optional<StoredTask> ReadStoredTask(Rows rows) {
  if (!rows.Next()) return std::nullopt;
  StoredTask task;
  std::string_view layers;
  rows.Into(task.number, task.id, layers, task.row);
  task.layers = FromJson<TaskExtraLayers>(layers);
  return task;
}

}  // namespace

void TaskTable::Add(int64_t number, const std::string& id, const Row& row, const std::string& env,
                    const std::optional<Digest>& task_digest,
                    const std::optional<Digest>& verify_digest) {
  if (database_.Run("INSERT OR IGNORE INTO tasks VALUES (?, ?, ?, ?, ?, '{}', ?, ?, ?)", job_,
                    number, id, row.line, env, task_digest, verify_digest, row.text) == 0) {
    const auto first =
        database_.Value<int64_t>("SELECT line FROM tasks WHERE job = ? AND id = ?", job_, id);
    throw Error(Code::kInvalid,
                fmt::format("duplicate task id '{}', first on line {}", id, first.value_or(0)));
  }
  database_.Run("INSERT OR IGNORE INTO images (job, env) VALUES (?, ?)", job_, env);
}

void TaskTable::SetLayers(int64_t number, const TaskExtraLayers& layers,
                          const std::optional<Digest>& task_digest,
                          const std::optional<Digest>& verify_digest) {
  database_.Run(
      "UPDATE tasks SET layers = ?, task_digest = coalesce(?, task_digest), verify_digest = ? "
      "WHERE job = ? AND task = ?",
      ToJson(layers), task_digest, verify_digest, job_, number);
}

int64_t TaskTable::Count() {
  return database_.Value<int64_t>("SELECT count(*) FROM tasks WHERE job = ?", job_).value_or(0);
}

std::optional<int64_t> TaskTable::NumberOf(const std::string& id) {
  return database_.Value<int64_t>("SELECT task FROM tasks WHERE job = ? AND id = ?", job_, id);
}

std::vector<std::string> TaskTable::Ids(int64_t first, int64_t limit) {
  return ReadColumn<std::string>(
      database_.Query("SELECT id FROM tasks WHERE job = ? AND task >= ? ORDER BY task LIMIT ?",
                      job_, first, limit));
}

StoredTask TaskTable::Read(int64_t number) {
  return ReadStoredTask(database_.Query(
                            "SELECT task, id, layers, fields FROM tasks WHERE job = ? AND task = ?",
                            job_, number))
      .value();
}

std::vector<std::string> TaskTable::EnvironmentKeys() {
  return ReadColumn<std::string>(
      database_.Query("SELECT env FROM images WHERE job = ? ORDER BY rowid", job_));
}

int64_t TaskTable::CountIn(const std::string& env) {
  return database_.Value<int64_t>("SELECT count(*) FROM tasks WHERE job = ? AND env = ?", job_, env)
      .value_or(0);
}

std::optional<StoredTask> TaskTable::NextIn(const std::string& env, int64_t after) {
  return ReadStoredTask(database_.Query(
      "SELECT task, id, layers, fields FROM tasks WHERE job = ? AND env = ? AND task > ? "
      "ORDER BY task",
      job_, env, after));
}

Digest TaskTable::ImageOf(const std::string& env) {
  return database_.Value<Digest>("SELECT digest FROM images WHERE job = ? AND env = ?", job_, env)
      .value_or(Digest());
}

void TaskTable::SetImage(const std::string& env, const Digest& image) {
  database_.Run("UPDATE images SET digest = ? WHERE job = ? AND env = ?", image, job_, env);
}

}  // namespace dsec::runner
