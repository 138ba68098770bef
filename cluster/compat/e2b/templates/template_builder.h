// Builds a template of E2B's SDK into an image, with the builder and the cache of Dockerfiles. It
// runs in a process of its own, `dsec node build-template`, which is an ordinary client of the node
// or gateway that DSEC_URL names.

#pragma once

namespace dsec::cluster::e2b {

// Reads a TemplateJob from the file `input`, and writes lines of TemplateProgress to `output`, the
// last of which is the error if there is one. Returns whether the build succeeded.
bool BuildTemplateOfJob(int input, int output);

}  // namespace dsec::cluster::e2b
