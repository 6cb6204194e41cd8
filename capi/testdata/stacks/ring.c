// Passes a buffer round all ranks, then sums over them. The buffer is large enough for a rendezvous.

#include <mpi.h>
#include <stdio.h>

enum { COUNT = 16384 };
static int numbers[COUNT];

static void expect(int rank, int times, int plus) {
  for (int i = 0; i < COUNT; i++) {
    if (numbers[i] == times * i + plus) continue;
    fprintf(stderr, "rank %d: number %d is %d, not %d\n", rank, i, numbers[i], times * i + plus);
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
}

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);

  if (rank > 0) {
    MPI_Recv(numbers, COUNT, MPI_INT, rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    expect(rank, 1, rank - 1);
  }
  for (int i = 0; i < COUNT; i++) numbers[i] = i + rank;
  MPI_Send(numbers, COUNT, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD);
  if (rank == 0) {
    MPI_Recv(numbers, COUNT, MPI_INT, size - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    expect(rank, 1, size - 1);
  }

  for (int i = 0; i < COUNT; i++) numbers[i] = i + rank;
  MPI_Allreduce(MPI_IN_PLACE, numbers, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  expect(rank, size, size * (size - 1) / 2);
  if (rank == 0) printf("the ring and the allreduce of %d ranks are right\n", size);
  return MPI_Finalize();
}
