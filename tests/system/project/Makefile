# A project that knows nothing of nogpu. It builds SASS alone and asks for the static runtime.
CUDA_PATH ?= /usr/local/cuda
NVCC := $(CUDA_PATH)/bin/nvcc -gencode arch=compute_90,code=sm_90

test: app host
	./app
	./host

%.o: %.cu
	$(NVCC) -dc $< -o $@

libmaths.a: twice.o polynomial.o
	$(AR) rcs $@ $^

app: main.o libmaths.a
	$(NVCC) -dlink $^ -o link.o
	$(CXX) link.o $^ $(CUDA_PATH)/lib64/libcudart_static.a -lrt -lpthread -ldl -o $@

host: host.cpp
	$(CXX) -I$(CUDA_PATH)/include $< -L$(CUDA_PATH)/lib64 -lcudart_static -o $@
