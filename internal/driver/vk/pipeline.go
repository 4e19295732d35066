package vk

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/granary/granary/gpu"
)

// A Shader is a module of SPIR-V whose push constant is 8 bytes.
type Shader struct {
	Words []uint32
	Entry string
	// Switches are the values of its specialisation constants, from number 0 on.
	Switches []bool
}

// A Pipeline is a compiled Shader.
type Pipeline struct{ handle uintptr }

// Compile returns what the driver would keep of its work too, and is quicker if it gets that as kept.
// A shader that the driver turns down is a *gpu.CompileError.
func (d *Device) Compile(s Shader, kept []byte) (p *Pipeline, keep []byte, err error) {
	module, err := create(d, api.CreateShaderModule, &shaderModuleCreateInfo{head: head{sType: structureTypeShaderModuleCreateInfo}, codeSize: 4 * len(s.Words), pCode: &s.Words[0]}, "a shader module")
	if err != nil {
		return nil, nil, err
	}
	defer api.DestroyShaderModule.do(d.handle, module, 0)
	cache, err := create(d, api.CreatePipelineCache, &pipelineCacheCreateInfo{head: head{sType: structureTypePipelineCacheCreateInfo}, initialDataSize: len(kept), pInitialData: unsafe.SliceData(kept)}, "a pipeline cache")
	if err != nil {
		return nil, nil, err
	}
	defer api.DestroyPipelineCache.do(d.handle, cache, 0)
	var entries []specializationMapEntry
	var values []uint32
	for i, on := range s.Switches {
		entries, values = append(entries, specializationMapEntry{uint32(i), 4 * uint32(i), 4}), append(values, truth(on))
	}
	p = new(Pipeline)
	info := computePipelineCreateInfo{head: head{sType: structureTypeComputePipelineCreateInfo}, layout: d.layout, stage: pipelineShaderStageCreateInfo{
		head: head{sType: structureTypePipelineShaderStageCreateInfo}, stage: shaderStageComputeBit, module: module, pName: cText(s.Entry),
		pSpecializationInfo: &specializationInfo{uint32(len(values)), unsafe.SliceData(entries), 4 * len(values), unsafe.SliceData(values)},
	}}
	r := api.CreateComputePipelines.call(d.handle, cache, 1, uintptr(unsafe.Pointer(&info)), 0, uintptr(unsafe.Pointer(&p.handle)))
	if err = r.check("compiling a shader"); errors.Is(err, gpu.ErrFailed) {
		err = &gpu.CompileError{Log: fmt.Sprintf("VkResult %d; Vulkan gives no reason, and the kernel may be too large for %s", r, d.Name)}
	}
	if err != nil {
		return nil, nil, err
	}
	size := 0
	if err = api.GetPipelineCacheData.call(d.handle, cache, uintptr(unsafe.Pointer(&size)), 0).check("reading a pipeline cache"); err == nil {
		keep = make([]byte, size+1)
		err = api.GetPipelineCacheData.call(d.handle, cache, uintptr(unsafe.Pointer(&size)), uintptr(unsafe.Pointer(&keep[0]))).check("reading a pipeline cache")
	}
	if err != nil {
		d.Unload(p)
		return nil, nil, err
	}
	return p, keep[:size], nil
}

// Unload frees a pipeline that nothing is running.
func (d *Device) Unload(p *Pipeline) { api.DestroyPipeline.do(d.handle, p.handle, 0) }
