import numpy as np
from opdiff.backends import Backend, Declined, Program, Run

KERNELS = {"add": np.add, "mul": np.multiply, "matmul": np.matmul}


class NumPy(Backend):
    def compile(self, program: Program) -> Run:
        node, out = program.nodes[0], program.outputs[0]
        if len(program.nodes) > 1 or node.op not in KERNELS or out.dtype != "f32":
            raise Declined("it has one node of add, mul or matmul, in f32")
        a, b = (program.inputs[value] for value in node.inputs)
        return lambda memory: KERNELS[node.op](a.numpy(memory), b.numpy(memory), out.numpy(memory))
