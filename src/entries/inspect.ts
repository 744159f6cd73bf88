export { printDetails } from '../cli/render/details.ts';
export { printProjects } from '../cli/render/projects.ts';
