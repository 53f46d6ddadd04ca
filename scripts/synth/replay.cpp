// Replays what the RTL did at the blocks' ports on their gates, and adds up the energy of every net
// that changes. Gates settle once a cycle, so there are no glitches. activity.py writes both
// inputs.
//
// usage: replay GATES RECORDING
#include <cstdint>
#include <fstream>
#include <iostream>
#include <string>
#include <vector>

namespace
{

struct Net {
    int part;
    double energy; // of a change
    std::vector<int> readers;
};

// They come in an order in which each follows those that drive it.
struct Gate {
    int output;
    uint64_t truth;
    std::vector<int> inputs;
};

struct FlipFlop {
    int output, data, inverts;
};

// The flip-flops behind one clock gate, or behind none.
struct Domain {
    int part, enable;
    double energy; // of a pulse
    std::vector<FlipFlop> flip_flops;
};

struct Wire {
    int bit, net;
};

struct Signal {
    std::string hex;
    std::vector<Wire> drives, checks;

    bool bit(int index) const
    {
        char digit = hex[hex.size() - 1 - index / 4];
        return (digit <= '9' ? digit - '0' : digit - 'a' + 10) >> index % 4 & 1;
    }
};

std::istream &operator>>(std::istream &in, Wire &wire);
std::istream &operator>>(std::istream &in, FlipFlop &flip_flop);

template <typename Item> std::istream &operator>>(std::istream &in, std::vector<Item> &items)
{
    size_t count = 0;
    in >> count;
    items.resize(count);
    for (Item &item : items)
        in >> item;
    return in;
}

std::istream &operator>>(std::istream &in, Net &net)
{
    return in >> net.part >> net.energy;
}

std::istream &operator>>(std::istream &in, Gate &gate)
{
    return in >> gate.output >> gate.truth >> gate.inputs;
}

std::istream &operator>>(std::istream &in, FlipFlop &flip_flop)
{
    return in >> flip_flop.output >> flip_flop.data >> flip_flop.inverts;
}

std::istream &operator>>(std::istream &in, Domain &domain)
{
    return in >> domain.part >> domain.enable >> domain.energy >> domain.flip_flops;
}

std::istream &operator>>(std::istream &in, Wire &wire)
{
    return in >> wire.bit >> wire.net;
}

std::istream &operator>>(std::istream &in, Signal &signal)
{
    return in >> signal.drives >> signal.checks;
}

class Circuit
{
  public:
    explicit Circuit(std::istream &in)
    {
        size_t parts = 0;
        in >> parts >> nets >> gates >> domains >> signals;
        energies.resize(parts);
        differences.resize(parts);
        values.resize(nets.size());
        values.at(1) = true;
        stale.assign(gates.size() / 64 + 1, 0);
        for (size_t i = 0; i < gates.size(); i++) {
            mark(i);
            for (int input : gates[i].inputs)
                nets[input].readers.push_back(i);
        }
        for (const Domain &domain : domains)
            for (const FlipFlop &flip_flop : domain.flip_flops)
                values[flip_flop.output] = flip_flop.inverts;
    }

    void change(const std::string &line)
    {
        Signal &signal = signals.at(std::stoi(line));
        signal.hex = line.substr(line.find(' ') + 1);
        for (Wire wire : signal.drives)
            set(wire.net, signal.bit(wire.bit));
        changed.push_back(&signal);
    }

    void tick()
    {
        settle();
        for (const Signal *signal : changed)
            for (Wire wire : signal->checks)
                if (values[wire.net] != signal->bit(wire.bit)) {
                    differences[nets[wire.net].part]++;
                    break;
                }
        changed.clear();
        std::vector<int> flipped;
        for (const Domain &domain : domains) {
            if (!values[domain.enable])
                continue;
            energies[domain.part] += domain.energy;
            for (const FlipFlop &flip_flop : domain.flip_flops)
                if (values[flip_flop.output] != (values[flip_flop.data] ^ flip_flop.inverts))
                    flipped.push_back(flip_flop.output);
        }
        for (int net : flipped)
            set(net, !values[net]);
    }

    void print_totals() const
    {
        for (double energy : energies)
            std::cout << ' ' << energy;
        for (uint64_t count : differences)
            std::cout << ' ' << count;
        std::cout << '\n';
    }

  private:
    std::vector<Net> nets; // 0 and 1 are the constants
    std::vector<Gate> gates;
    std::vector<Domain> domains;
    std::vector<Signal> signals;
    std::vector<const Signal *> changed;
    std::vector<uint8_t> values;
    std::vector<uint64_t> stale;       // a bit for each gate
    std::vector<double> energies;      // of each part of a block, so far
    std::vector<uint64_t> differences; // likewise: values of an output that were not the RTL's

    void mark(size_t gate)
    {
        stale[gate / 64] |= uint64_t{1} << gate % 64;
    }

    void set(int net, bool value)
    {
        if (values[net] == value)
            return;
        values[net] = value;
        energies[nets[net].part] += nets[net].energy;
        for (int reader : nets[net].readers)
            mark(reader);
    }

    void settle()
    {
        for (size_t word = 0; word < stale.size(); word++) {
            while (stale[word]) {
                const Gate &gate = gates[64 * word + __builtin_ctzll(stale[word])];
                stale[word] &= stale[word] - 1;
                int row = 0;
                for (size_t i = 0; i < gate.inputs.size(); i++)
                    row |= values[gate.inputs[i]] << i;
                set(gate.output, gate.truth >> row & 1);
            }
        }
    }
};

} // namespace

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    std::ifstream gates(argv[1]), recording(argv[2]);
    Circuit circuit(gates);
    if (!gates || !recording)
        return 1;
    std::cout.precision(15);
    // A line is a signal's number and new value, or a clock edge, or counts to pass on.
    for (std::string line; std::getline(recording, line);) {
        if (line == "edge") {
            circuit.tick();
        } else if (line.rfind("counts", 0) == 0) {
            std::cout << line.substr(line.find(' '));
            circuit.print_totals();
        } else {
            circuit.change(line);
        }
    }
}
