#pragma once

namespace dsec::guest {

// `dsec-guest machine`: the init of a microVM, or a service of a full VM's own system. When it
// exits, the machine stops. What goes wrong is printed, for the node to find on the console.
[[noreturn]] void RunMachine();

}  // namespace dsec::guest
