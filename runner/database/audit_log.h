// A job's audit log: its findings and results, in the order in which they were given.
//
// Rows are only ever added. Each has the digest of its own fields and of the row before it, so the
// last digest, the head, stands for all of them. Whoever can write the database can also compute a
// new chain; that shows only against a head that was kept elsewhere.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runner/audit/finding.h"
#include "runner/database/jobs.h"

namespace dsec {

// The caller of each write holds a Transaction, which also covers the change that is being logged.
class AuditLog {
 public:
  AuditLog(Database& database, int64_t job) : database_(database), job_(job) {}

  // The first row, for the manifest and the number of rollouts; and one for each result so far.
  void Begin();
  void AddFinding(int64_t rollout, const Finding& finding);
  // The rollout's status and rewards as they now are.
  void AddResult(int64_t rollout);

  std::string Head();
  // What is wrong, if anything: a row that was changed, removed or moved, or a result that is not
  // the logged one.
  std::vector<std::string> Verify();

 private:
  struct Record;

  Record DescribeJob();
  std::optional<Record> DescribeResult(int64_t rollout);
  void Append(const Record& record);

  Database& database_;
  int64_t job_;
};

}  // namespace dsec
