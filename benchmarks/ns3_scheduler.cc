// The benchmark job on ns-3's bare scheduler, with no network model: an event per message and per slot.
// usage: ns3_scheduler NODES SLOTS SCHEDULER; prints messages per CPU second.
#include <ns3/core-module.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <random>
#include <vector>

using namespace ns3;

static int nodes, slots;
static std::vector<double> value, pull;
static std::mt19937_64 generator(1);
static Time slot_length;

static double Uniform() { return (generator() >> 11) * 0x1p-53; }

static void Deliver(int to, double heard) { pull[to] += heard - value[to]; }

static void Slot(int node, int slot) {
  value[node] += pull[node] / 3;
  pull[node] = 0;
  if (slot == slots) return;
  for (int to : {(node + nodes - 1) % nodes, (node + 1) % nodes}) {
    if (Uniform() < 0.1) continue;
    Simulator::Schedule(NanoSeconds(int64_t(-1e7 * std::log(1 - Uniform()))), &Deliver, to, value[node]);
  }
  Simulator::Schedule(slot_length, &Slot, node, slot + 1);
}

int main(int, char** arguments) {
  nodes = std::atoi(arguments[1]);
  slots = std::atoi(arguments[2]);
  slot_length = MilliSeconds(100);
  Simulator::SetScheduler(ObjectFactory(arguments[3]));
  pull.assign(nodes, 0);
  for (int node = 0; node < nodes; node++) {
    value.push_back(node);
    Simulator::Schedule(Time(0), &Slot, node, 0);
  }
  std::clock_t start = std::clock();
  Simulator::Run();
  std::printf("%.0f\n", 2.0 * nodes * slots * CLOCKS_PER_SEC / (std::clock() - start));
  Simulator::Destroy();
}
